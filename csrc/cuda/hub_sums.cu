// An SpMM at hubs. Each chunk gets a team of its own, and the row's team later adds their sums in order.
#include "spmm.cuh"

namespace egat {
namespace {

template <class T, int V, class Policy>
__global__ void __launch_bounds__(kRowThreads, 4) chunks_kernel(const PreparedSpMM step, const Layout layout) {
  const SpMM& p = step.p;
  const RowTask task(layout, p.x.heads);
  const int row = task.number < step.hubs.num_slots(p.rows) ? step.hubs.owner(p.rows, task.number) : -1;
  if (row < 0) return;
  const Range positions = step.hubs.positions(p.rows.row(row), task.number);
  const bool with_loop = row < p.num_loops && positions.end == p.rows.rowptr[row + 1];
  for (int panel = 0; panel < layout.panels; ++panel) {
    const auto sum = walk_edges<T, V, Policy>(p, task, row, positions, with_loop, layout, panel);
    const Place<kRowChannels, V> place(layout, task.head, panel, task.lanes.rank);
    if constexpr (Policy::kSums) place.store(step.chunk_sums + task.number * p.x.row_size(), sum);
  }
}

template <class T, int V>
__global__ void __launch_bounds__(kRowThreads, 4) hub_rows_kernel(const PreparedSpMM step, const Layout layout) {
  const RowTask task(layout, step.p.x.heads);
  const int row = task.number < step.hubs.num_slots(step.p.rows) ? step.hubs.starting_at(step.p.rows, task.number) : -1;
  if (row >= 0) add_chunk_sums<T, V>(step, task, row, layout);
}

int64_t slot_threads(const PreparedSpMM& step) {
  return int64_t(step.hubs.num_slots(step.p.rows)) * step.p.x.heads * row_layout(step.p.x).lanes;
}

}  // namespace

PreparedSpMM prepare_hubs(const SpMM& p, const Context& context) {
  PreparedSpMM step{p, sum_hubs(), nullptr};
  if (!p) return step;
  if (p.out) step.chunk_sums = context.scratch<float>(step.hubs.num_slots(p.rows) * p.x.row_size());
  with_vector({p.x, p.y, p.z, p.att, p.terms}, [&](auto type, auto vector) {
    with_policy(p, [&](auto policy) {
      using Policy = typename decltype(policy)::type;
      launch(context, slot_threads(step), kRowThreads, EGAT_INSTANCE(chunks_kernel, Policy), step, row_layout(p.x));
    });
  });
  return step;
}

void spmm_hubs(const SpMM& p, const Context& context) {
  if (!p.out) return;
  const PreparedSpMM step = prepare_hubs(p, context);
  with_vector({p.out}, [&](auto type, auto vector) {
    launch(context, slot_threads(step), kRowThreads, EGAT_INSTANCE(hub_rows_kernel), step, row_layout(p.x));
  });
}

}  // namespace egat
