// Deals an SpMM's rows, and its hubs' chunks, into batches.
#include "spmm.h"

namespace egat {
namespace {

static_assert(kSumHubs.min_degree <= Batch::kCapacity && 2 * kSumHubs.chunk <= Batch::kCapacity,
              "a batch holds any row or chunk");

// Copies whole groups of edges where it can, so that most rows take one step and the branch is predicted.
EGAT_FN void add_edges(Batch& batch, const CSR& rows, Range positions) {
  constexpr int kGroup = Batch::kSpare;
  if (positions.end + kGroup > rows.nnz) {
    std::copy(rows.perm + positions.begin, rows.perm + positions.end, batch.edge + batch.edges);
  } else {
    int done = 0;
    do memcpy(batch.edge + batch.edges + done, rows.perm + positions.begin + done, kGroup * sizeof(int));
    while ((done += kGroup) < positions.size());
  }
  batch.edges += positions.size();
}

}  // namespace

void PreparedSpMM::flush(Batch& batch) const {
  const char* x = static_cast<const char*>(p_.x.data);
  const int64_t stride = p_.x.stride * bytes_of(p_.x.dtype);
  const Index col = p_.col;
  const int edges = batch.edges;
  for (int i = 0; i < edges; ++i) batch.x[i] = x + col(batch.edge[i]) * stride;
  for (const Scalars& operand : {p_.weight, p_.dots}) prefetch_rows(operand, p_.x.dtype, batch.edge, edges);
  batch.chunk_sums = chunk_sums_;
  runner_(p_, batch);
  batch.clear();
}

PreparedSpMM::PreparedSpMM(const SpMM& p, const Context& context) : p_(p) {
  if (!p) return;
  runner_ = batch_runner(p);
  const int slots = num_hub_slots(p.rows);
  if (!slots) return;
  if (p.out) chunk_sums_ = context.scratch<char>(slots * p.x.row_size() * bytes_of(acc_dtype(p.x.dtype)));
  parallel_rows(context, slots, kSumHubs.chunk * cost(), [&](Range range, int) {
    Batch batch;
    for (batch.slot = range.begin; batch.slot < range.end; ++batch.slot) {
      const int row = kSumHubs.owner(p.rows, batch.slot);
      if (row < 0) continue;
      const Range positions = kSumHubs.positions(p.rows.row(row), batch.slot);
      add_edges(batch, p.rows, positions);
      if (row < p.num_loops && positions.end == p.rows.rowptr[row + 1]) batch.edge[batch.edges++] = p.rows.nnz + row;
      batch.members[batch.size++] = {row, batch.edges, {0, 0}};
      flush(batch);
    }
  });
}

void PreparedSpMM::run(Range range) const {
  if (!p_) return;
  const CSR rows = p_.rows;
  const int num_loops = p_.num_loops;
  Batch batch;
  for (int row = range.begin; row < range.end; ++row) {
    const Range positions = rows.row(row);
    const bool is_hub = kSumHubs.contains(rows, positions), has_loop = row < num_loops && !is_hub;
    if (!batch.has_room(is_hub ? 0 : positions.size() + has_loop)) flush(batch);
    if (!is_hub) add_edges(batch, rows, positions);
    if (has_loop) batch.edge[batch.edges++] = rows.nnz + row;
    batch.members[batch.size++] = {row, batch.edges, is_hub ? kSumHubs.slots(positions) : Range{0, 0}};
  }
  flush(batch);
}

}  // namespace egat
