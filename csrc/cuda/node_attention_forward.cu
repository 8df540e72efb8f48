// Node attention's forward pass. A team of lanes takes one head of a vertex through its logits, their softmax and the
// weighted sum. Hubs go through the same steps in earlier launches.
#include "common/node_attention.h"
#include "hub_softmax.cuh"

namespace egat {
namespace {

template <class T, int V>
__global__ void __launch_bounds__(kRowThreads, 4)
    forward_kernel(const PreparedSpMM logits, const Softmax softmax, const PreparedSpMM sum, const Layout layout) {
  const CSR& rows = softmax.logits.rows;
  const RowTask task(layout, softmax.logits.heads);
  if (task.number >= rows.num_rows) return;
  if (!sum.hubs.contains(rows, rows.row(task.number))) {
    if (logits.p) {
      if (logits.p.message == Message::gatv2) spmm_row<T, V, Gatv2Policy<false>>(logits, task, layout);
      else spmm_row<T, V, DotPolicy<false, true>>(logits, task, layout);
      task.lanes.sync();
    }
    softmax_row<float>(softmax, task.number, task.head, task.lanes);
    task.lanes.sync();
  }
  if (sum.p) spmm_row<T, V, DotPolicy<true, false>>(sum, task, layout);
}

}  // namespace

void node_attention_forward(const NodeAttention& p, const Context& context) {
  const ForwardSteps steps(p);
  const PreparedSpMM logits = prepare_hubs(steps.logits, context);
  softmax_hubs(steps.softmax, context);
  const PreparedSpMM sum = prepare_hubs(steps.sum, context);

  const Layout layout = row_layout(p.value);
  const int64_t threads = int64_t(query_rows(p).num_rows) * p.heads * layout.lanes;
  with_vector({p.value, p.key, p.query, p.edge_key, p.edge_value, p.att, p.out}, [&](auto type, auto vector) {
    launch(context, threads, kRowThreads, EGAT_INSTANCE(forward_kernel), logits, steps.softmax, sum, layout);
  });
  spmm(steps.later_sum, context);
}

}  // namespace egat
