// The walk along a CSR's rows that passes are built from: a sparse-dense product, dot products on the edges, or both.
#pragma once

#include "backend.h"
#include "policies.h"

namespace egat {

// With m = x[col(edge)] + z[z_row(edge)], over each row's edges and its virtual loop:
//   out[row] = sum of weight[edge] * m        dots[edge] = m . y[row]
// With `gatv2`, Gatv2Policy gives both instead.
struct SpMM {
  CSR rows;
  int num_loops;
  Index col, z_row;
  Features x, y, z, att, out;
  Scalars weight, dots;
  bool accumulate_dots, gatv2;
  double slope;

  EGAT_FN explicit operator bool() const { return bool(out) || bool(dots); }
};

void spmm(const SpMM&, const Context&);

template <class Fn>
void with_policy(const SpMM& p, Fn&& fn) {
  if (p.gatv2) return p.out ? fn(Tag<Gatv2Policy<true>>{}) : fn(Tag<Gatv2Policy<false>>{});
  if (!p.dots) return fn(Tag<DotPolicy<true, false>>{});
  return p.out ? fn(Tag<DotPolicy<true, true>>{}) : fn(Tag<DotPolicy<false, true>>{});
}

inline SpMM weighted_sum(const CSR& rows, int num_loops, Index col, Features x, Scalars weight, Features out) {
  SpMM p{rows, num_loops, col};
  p.x = x, p.weight = weight, p.out = out;
  return p;
}

// Sums a number per edge and head over each row. The heads, those of `model`, serve as channels.
inline SpMM segment_sum(const CSR& rows, int num_loops, Scalars values, Scalars out, const Features& model) {
  const auto as_features = [&](const Scalars& of) {
    return Features{of.data, of.rows, of.stride, 1, model.heads, acc_dtype(model.dtype)};
  };
  return weighted_sum(rows, num_loops, {}, as_features(values), {}, as_features(out));
}

inline SpMM spmm_of(const Aggregate& p) { return weighted_sum(p.dst, p.num_loops, p.src.index, p.x, p.weight, p.out); }

// One walk by source gives both gradients.
inline SpMM spmm_of(const AggregateGrad& p) {
  const Aggregate& in = p.forward;
  SpMM back = weighted_sum(in.src, in.num_loops, in.dst.index, p.grad_out, in.weight, p.grad_x);
  back.y = in.x, back.dots = p.grad_weight;
  return back;
}

}  // namespace egat
