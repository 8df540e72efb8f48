// The walk along a CSR's rows that passes are built from: a sparse-dense product, dot products on the edges, or both.
#pragma once

#include "backend.h"
#include "policies.h"

namespace egat {

enum class Message { linear, gatv2, relu, relu_grad, max, ties, max_grad };

// With m = x[col(edge)] + z[z_row(edge)], over each row's edges and its virtual loop:
//   out[row] = sum of weight[edge] * m        dots[edge] = m . y[row]
// That is the linear message; policies.h has the others. A gate also writes each edge's term to any `terms`.
struct SpMM {
  CSR rows;
  int num_loops;
  Index col, z_row;
  Features x, y, z, att, out, terms;
  Scalars weight, dots;
  bool accumulate_dots;
  Message message;
  double slope;

  EGAT_FN explicit operator bool() const { return bool(out) || bool(dots); }
};

void spmm(const SpMM&, const Context&);

template <class Fn>
void with_policy(const SpMM& p, Fn&& fn) {
  switch (p.message) {
    case Message::linear:
      if (!p.dots) return fn(Tag<DotPolicy<true, false>>{});
      return p.out ? fn(Tag<DotPolicy<true, true>>{}) : fn(Tag<DotPolicy<false, true>>{});
    case Message::gatv2: return p.out ? fn(Tag<Gatv2Policy<true>>{}) : fn(Tag<Gatv2Policy<false>>{});
    case Message::relu: return fn(Tag<ReluPolicy>{});
    case Message::relu_grad: return fn(Tag<ReluGradPolicy>{});
    case Message::max: return fn(Tag<MaxPolicy>{});
    case Message::ties: return fn(Tag<TiesPolicy>{});
    case Message::max_grad: return fn(Tag<MaxGradPolicy>{});
  }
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

inline SpMM spmm_of(const Aggregate& p) {
  SpMM walk = weighted_sum(p.dst, p.num_loops, p.src.index, p.x, p.weight, p.out);
  if (p.edge_term) walk.message = Message::relu, walk.z = p.edge_term;
  if (p.reduce == Reduce::max) walk.message = Message::max;
  if (p.reduce == Reduce::ties) walk.message = Message::ties, walk.y = p.maxima;
  return walk;
}

// One walk by source gives every gradient.
inline SpMM spmm_of(const AggregateGrad& p) {
  const Aggregate& in = p.forward;
  SpMM walk = weighted_sum(in.src, in.num_loops, in.dst.index, p.grad_out, in.weight, p.grad_x);
  walk.y = in.x, walk.dots = p.grad_weight;
  if (in.edge_term) walk.message = Message::relu_grad, walk.z = in.edge_term, walk.terms = p.grad_edge_term;
  if (in.reduce == Reduce::max) walk.message = Message::max_grad, walk.z = in.maxima, walk.z_row = in.dst.index;
  return walk;
}

}  // namespace egat
