// Node attention's backward pass. A walk by source gives the gradients of the values and the weights. A team of lanes
// then takes one head of a vertex back through its softmax and on to its query. What belongs to other vertices is last.
#include "common/node_attention.h"
#include "hub_softmax.cuh"

namespace egat {
namespace {

template <class T, int V>
__global__ void __launch_bounds__(kRowThreads, 4)
    backward_kernel(const SoftmaxGrad softmax, const PreparedSpMM query_sum, const Layout layout) {
  const CSR& rows = softmax.logits.rows;
  const RowTask task(layout, softmax.logits.heads);
  if (task.number >= rows.num_rows) return;
  if (!query_sum.hubs.contains(rows, rows.row(task.number)))
    softmax_row<float>(softmax, task.number, task.head, task.lanes);
  if (!query_sum.p) return;
  task.lanes.sync();
  if (query_sum.p.message == Message::gatv2) spmm_row<T, V, Gatv2Policy<true>>(query_sum, task, layout);
  else spmm_row<T, V, DotPolicy<true, false>>(query_sum, task, layout);
}

}  // namespace

void node_attention_backward(const NodeAttentionGrad& p, const Context& context) {
  const NodeAttention& in = p.forward;
  const BackwardSteps steps(p, context);
  steps.before();
  softmax_hubs(steps.softmax, context);
  const PreparedSpMM query_sum = prepare_hubs(steps.query_sum, context);

  const Layout layout = row_layout(in.value);
  const int64_t threads = int64_t(query_rows(in).num_rows) * in.heads * layout.lanes;
  with_vector({in.value, in.key, in.query, in.edge_key, p.grad_query}, [&](auto type, auto vector) {
    launch(context, threads, kRowThreads, EGAT_INSTANCE(backward_kernel), steps.softmax, query_sum, layout);
  });
  steps.after();
}

}  // namespace egat
