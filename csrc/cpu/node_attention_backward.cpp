// Node attention's backward pass. A walk by source gives the gradients of the values and the weights. A few vertices at
// a time then go back through their softmax and on to their queries. What belongs to other vertices is last.
#include "common/node_attention.h"
#include "softmax_rows.h"

namespace egat {

void node_attention_backward(const NodeAttentionGrad& p, const Context& context) {
  const DType dtype = p.forward.value.dtype;
  const BackwardSteps steps(p, context);
  steps.before();
  softmax_hubs(steps.softmax, dtype, context);
  const PreparedSpMM query_sum(steps.query_sum, context);
  each_batch_of_rows(context, steps.softmax.logits, query_sum.cost(), [&](Range rows) {
    softmax_rows(steps.softmax, dtype, rows, false);
    query_sum.run(rows);
  });
  steps.after();
}

}  // namespace egat
