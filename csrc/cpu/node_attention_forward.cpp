// Node attention's forward pass: a few vertices at a time go through their logits, the softmax and the weighted sum.
#include "common/node_attention.h"
#include "softmax_rows.h"

namespace egat {

void node_attention_forward(const NodeAttention& p, const Context& context) {
  const ForwardSteps steps(p);
  const PreparedSpMM logits(steps.logits, context);
  softmax_hubs(steps.softmax, p.value.dtype, context);
  const PreparedSpMM sum(steps.sum, context);
  each_batch_of_rows(context, steps.softmax.logits, logits.cost() + sum.cost(), [&](Range rows) {
    logits.run(rows);
    softmax_rows(steps.softmax, p.value.dtype, rows, false);
    sum.run(rows);
  });
  spmm(steps.later_sum, context);
}

}  // namespace egat
