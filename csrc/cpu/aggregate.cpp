// Aggregation, forward and backward: each is one SpMM.
#include "parallel.h"
#include "spmm.h"

namespace egat {

void spmm(const SpMM& p, const Context& context) {
  if (!p) return;
  const PreparedSpMM step(p, context);
  parallel_csr(context, p.rows, step.cost(), [&](Range rows, int) { step.run(rows); });
}

void aggregate_forward(const Aggregate& p, const Context& context) { spmm(spmm_of(p), context); }
void aggregate_backward(const AggregateGrad& p, const Context& context) { spmm(spmm_of(p), context); }

}  // namespace egat
