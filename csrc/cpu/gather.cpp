// The traversal under every node block. It deals the groups, and the tiles of long ones, into batches.
#include "batch.h"
#include "parallel.h"
#include "rows.h"

namespace egat {
namespace {

constexpr int kTile = 128;  // arcs of a long group that are summed on their own
static_assert(2 * kTile + 1 <= Batch::kCapacity, "a batch holds the two ends of a long group and its loop");

// Copies whole chunks where it can, so that most groups take one step and the branch is predicted.
EGAT_FN void add_arcs(Batch& batch, const Groups& rows, int begin, int end) {
  constexpr int kChunk = Batch::kSpare;
  if (end + kChunk > rows.arcs) {
    std::copy(rows.arc + begin, rows.arc + end, batch.arc + batch.arcs);
  } else {
    int done = 0;
    do memcpy(batch.arc + batch.arcs + done, rows.arc + begin + done, kChunk * sizeof(int));
    while ((done += kChunk) < end - begin);
  }
  batch.arcs += end - begin;
}

void resolve(const Gather& p, Batch& batch) {
  const Rows x(p.x);
  const Index index = p.index;
  const int arcs = batch.arcs;
  for (int a = 0; a < arcs; ++a) batch.x[a] = x[index(batch.arc[a])];
  for (const Scalars& operand : {p.weight, p.dots}) prefetch_rows(operand, batch.arc, arcs);
}

}  // namespace

void run(const Gather& p, const Context& context) {
  const BatchRunner runner = batch_runner(p);
  if (!runner) return;
  const int64_t row_size = int64_t(p.x.heads) * p.x.width, cost = row_size + 32;
  const int tiles = p.rows.longest >= kTile ? p.rows.arcs / kTile : 0;
  void* partial = context.scratch<char>(p.out ? tiles * row_size * std::max(bytes_of(p.x.dtype), 4) : 0);
  const auto flush = [&](Batch& batch) {
    resolve(p, batch);
    batch.partial = partial;
    runner(p, batch);
    batch.clear();
  };

  if (tiles) parallel_rows(context, tiles, kTile * cost, [&](int begin, int end, int) {
    Batch batch;
    for (batch.tile = begin; batch.tile < end; ++batch.tile) {
      const int row = tile_owner(p.rows, batch.tile, kTile);
      if (row < 0) continue;
      add_arcs(batch, p.rows, batch.tile * kTile, (batch.tile + 1) * kTile);
      batch.members[batch.size++] = {row, batch.arcs, 0, 0};
      flush(batch);
    }
  });

  parallel_groups(context, p.rows, cost, [&](int first_row, int last_row, int) {
    const Groups rows = p.rows;
    Batch batch;
    for (int row = first_row; row < last_row; ++row) {
      const int begin = rows.ptr[row], end = rows.ptr[row + 1];
      const Split split = end - begin < kTile ? Split(end) : Split(begin, end, kTile);
      if (!batch.has_room(split.head_end - begin + end - split.tail_begin + 1)) flush(batch);
      add_arcs(batch, rows, begin, split.head_end);
      if (split.tail_begin < end) add_arcs(batch, rows, split.tail_begin, end);
      if (row < p.loops) batch.arc[batch.arcs++] = rows.arcs + row;
      batch.members[batch.size++] = {row, batch.arcs, split.first, split.last};
    }
    flush(batch);
  });
}

}  // namespace egat
