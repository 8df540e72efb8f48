// The softmax, or its gradient, at hubs: a whole block takes each head.
#pragma once

#include "common/softmax.h"
#include "spmm.cuh"

namespace egat {

template <class Step>
__global__ void __launch_bounds__(WholeBlock::size, 2) hub_softmax_kernel(const Step p, const Hubs hubs) {
  const Quotient task(blockIdx.x, p.logits.heads);
  const int row = hubs.starting_at(p.logits.rows, task.whole);
  if (row >= 0) softmax_row<float>(p, row, task.rest, WholeBlock{int(threadIdx.x)});
}

template <class Step>
void softmax_hubs(const Step& p, const Context& context) {
  const Hubs hubs{tuning.hub_degree, tuning.hub_degree};
  const int64_t blocks = int64_t(hubs.num_slots(p.logits.rows)) * p.logits.heads;
  launch(context, blocks * WholeBlock::size, WholeBlock::size, hub_softmax_kernel<Step>, p, hubs);
}

}  // namespace egat
