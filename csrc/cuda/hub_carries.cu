// The sweep over a hub's sorted columns. One launch sums each chunk on both of LeakyReLU's branches, and a second turns
// those into running sums: a segmented scan, upwards for the low branch and downwards for the high one.
#include "line_columns.cuh"

namespace egat {
namespace {

constexpr int kBlock = 128;

// A thread takes one lane's part of one slot, on one branch.
struct CarryTask {
  int64_t slot, parts;
  int part;
  bool is_high;

  __device__ __forceinline__ CarryTask(const Layout& layout, int heads)
      : parts(int64_t(heads) * layout.panels * layout.lanes) {
    const Quotient task(thread_index(), parts);
    slot = task.whole / 2, is_high = task.whole % 2, part = task.rest;
  }
  __device__ __forceinline__ SoftmaxState& sum(const Carries& carries, int64_t of_slot) const {
    return (is_high ? carries.high : carries.low)[of_slot * parts + part];
  }
};

template <class T, int V, class Columns>
__global__ void __launch_bounds__(kBlock, 4)
    chunks_kernel(const LineAttention p, const Columns side, const Carries carries, const Layout layout) {
  const CSR& csr = Columns::csr(p);
  const CarryTask task(layout, p.heads);
  const int vertex = task.slot < carries.hubs.num_slots(csr) ? carries.hubs.owner(csr, task.slot) : -1;
  if (vertex < 0) return;
  const int team = task.part / layout.lanes;
  const Slice<V> slice(layout, p.heads, team / layout.panels, team % layout.panels, task.part % layout.lanes);
  const Range all = csr.row(vertex), chunk = carries.hubs.positions(all, task.slot);

  SoftmaxState state{{}, 0, lowest<float>()};
  for (int position = chunk.begin; position < smaller(chunk.end, all.end - Columns::kSetAside); ++position) {
    const auto column = side.template column<T>(p, side.order(csr, slice.head, position), vertex, slice);
    state.add(column.on_branch(task.is_high ? 1 : float(p.slope)), column.row);
  }
  task.sum(carries, task.slot) = state;
}

__global__ void __launch_bounds__(kBlock, 4)
    scan_kernel(const CSR csr, const Carries carries, const Layout layout, int heads) {
  const CarryTask task(layout, heads);
  const int vertex = task.slot < carries.hubs.num_slots(csr) ? carries.hubs.starting_at(csr, task.slot) : -1;
  if (vertex < 0) return;
  const Range slots = carries.hubs.slots(csr.row(vertex));
  const auto sum = [&](int step) -> SoftmaxState& {
    return task.sum(carries, task.is_high ? slots.end - 1 - step : slots.begin + step);
  };

  SoftmaxState state{{}, 0, lowest<float>()}, next = sum(0);
  for (int step = 0; step < slots.size(); ++step) {
    const SoftmaxState chunk = next;
    if (step + 1 < slots.size()) next = sum(step + 1);  // It is on its way while this one is added.
    state.add({chunk.max_logit, task.is_high, 1, chunk.extra}, chunk.row);
    sum(step) = state;
  }
}

template <class Columns>
Carries sweep(const LineAttention& p, const Columns& side, int vector_size, const Context& context) {
  const Hubs hubs = sweep_hubs();
  const Layout layout = tile_layout(p.value);
  const int64_t count = int64_t(hubs.num_slots(Columns::csr(p))) * p.heads * layout.panels * layout.lanes;
  const Carries carries{hubs, context.scratch<SoftmaxState>(count), context.scratch<SoftmaxState>(count)};
  with_vector(p.value.dtype, vector_size, [&](auto type, auto vector) {
    launch(context, 2 * count, kBlock, EGAT_INSTANCE(chunks_kernel, Columns), p, side, carries, layout);
  });
  launch(context, 2 * count, kBlock, scan_kernel, Columns::csr(p), carries, layout, p.heads);
  return carries;
}

}  // namespace

Carries carries_of(const LineAttention& p, const Keys& keys, int vector, const Context& context) {
  return sweep(p, keys, vector, context);
}
Carries carries_of(const LineAttention& p, const Queries& queries, int vector, const Context& context) {
  return sweep(p, queries, vector, context);
}

}  // namespace egat
