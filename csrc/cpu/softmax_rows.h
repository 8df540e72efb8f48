// Runs the softmax, or its gradient, between a pass's other steps on the same rows, with several heads to a vector.
#pragma once

#include "common/softmax.h"
#include "parallel.h"
#include "simd.h"
#include "spmm.h"

namespace egat {

inline void prefetch_operands(const Softmax& p, DType dtype, const int32_t* edges, int count) {
  for (const Scalars& operand : {p.weight, p.edge_weight}) prefetch_rows(operand, dtype, edges, count);
}

inline void prefetch_operands(const SoftmaxGrad& p, DType dtype, const int32_t* edges, int count) {
  for (const Scalars& operand : {p.weight, p.grad_scaled_weight, p.grad_edge_weight, p.grad_logit})
    prefetch_rows(operand, dtype, edges, count);
}

// This takes the hubs among these rows if `hubs` is true, and else the others.
template <class Step>
void softmax_rows(const Step& step, DType dtype, Range rows, bool hubs) {
  const Step p = step;  // The stores cannot alias a local copy.
  const CSR& csr = p.logits.rows;
  // Rows are short, and their loops end unpredictably. One loop over all their edges keeps more loads under way.
  const int32_t* edges = csr.perm + csr.rowptr[rows.begin];
  const int count = std::min(csr.rowptr[rows.end] - csr.rowptr[rows.begin], Batch::kCapacity);
  prefetch_operands(p, dtype, edges, count);
  int32_t cols[Batch::kCapacity];
  for (int i = 0; i < count; ++i) cols[i] = p.logits.col.data[edges[i]];
  prefetch_rows(p.logits.col_score, dtype, cols, count);
  if (!p.logits.edge_row.data) prefetch_rows(p.logits.edge_score, dtype, edges, count);
  each_head_vector(dtype, p.logits.heads, [&](auto vector, int head) {
    for (int row = rows.begin; row < rows.end; ++row)
      if (kSumHubs.contains(csr, csr.row(row)) == hubs)
        softmax_row<typename decltype(vector)::type>(p, row, head, Solo{});
  });
}

// Hubs come first, so that threads can share the sums that need their weights.
template <class Step>
void softmax_hubs(const Step& step, DType dtype, const Context& context) {
  const CSR& csr = step.logits.rows;
  parallel_rows(context, num_hub_slots(csr), kSumHubs.chunk * kCostPerScore * step.logits.heads, [&](Range slots, int) {
    for (int slot = slots.begin; slot < slots.end; ++slot)
      if (const int row = kSumHubs.starting_at(csr, slot); row >= 0) softmax_rows(step, dtype, {row, row + 1}, true);
  });
}

// Calls fn(rows) on runs of rows whose edges fill one batch, so that a run's steps find its data in cache.
template <class Fn>
void each_batch_of_rows(const Context& context, const Logits& logits, int64_t cost, Fn&& fn) {
  const int32_t* rowptr = logits.rows.rowptr;
  parallel_csr(context, logits.rows, cost + kCostPerScore * logits.heads, [&](Range rows, int) {
    for (int begin = rows.begin, end; begin < rows.end; begin = end) {
      for (end = begin + 1; end < rows.end && rowptr[end + 1] - rowptr[begin] + (end + 1 - begin) <= Batch::kCapacity;)
        ++end;
      fn(Range{begin, end});
    }
  });
}

}  // namespace egat
