// Aggregation, forward and backward: each is one SpMM.
#include "spmm.cuh"

namespace egat {
namespace {

template <class T, int V, class Policy>
__global__ void __launch_bounds__(kRowThreads, 4) spmm_kernel(const PreparedSpMM step, const Layout layout) {
  const RowTask task(layout, step.p.x.heads);
  if (task.number < step.p.rows.num_rows) spmm_row<T, V, Policy>(step, task, layout);
}

}  // namespace

void spmm(const SpMM& p, const Context& context) {
  if (!p.out) return;  // There are no rows.
  const PreparedSpMM step = prepare_hubs(p, context);
  const Layout layout = row_layout(p.x);
  const int64_t threads = int64_t(p.rows.num_rows) * p.x.heads * layout.lanes;
  with_vector({p.x, p.y, p.z, p.out, p.terms}, [&](auto type, auto vector) {
    with_policy(p, [&](auto policy) {
      using Policy = typename decltype(policy)::type;
      if constexpr (Policy::kSums)
        launch(context, threads, kRowThreads, EGAT_INSTANCE(spmm_kernel, Policy), step, layout);
    });
  });
}

void aggregate_forward(const Aggregate& p, const Context& context) { spmm(spmm_of(p), context); }
void aggregate_backward(const AggregateGrad& p, const Context& context) { spmm(spmm_of(p), context); }

}  // namespace egat
