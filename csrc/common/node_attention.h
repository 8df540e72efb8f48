// Node attention's steps, for each score policy. A back end runs the steps that share their rows in one traversal.
#pragma once

#include "softmax.h"
#include "spmm.h"

namespace egat {

// The CSR that the softmax runs over, which owns the queries, and the other end's, which owns the keys.
inline const CSR& query_rows(const NodeAttention& p) { return p.normalize_by_src ? p.src : p.dst; }
inline const CSR& key_rows(const NodeAttention& p) { return p.normalize_by_src ? p.dst : p.src; }

inline Logits logits_of(const NodeAttention& p) {
  Logits logits{query_rows(p), key_rows(p).index};
  logits.heads = p.heads, logits.num_loops = p.num_loops, logits.loop_rule = p.loop_rule, logits.slope = 1;
  if (p.score != Score::additive) return logits;
  logits.row_score = p.dst_score, logits.col_score = p.src_score, logits.edge_score = p.edge_score;
  logits.edge_row = p.edge_rows.index, logits.loop_fill = p.loop_fill, logits.slope = p.slope;
  return logits;
}

// A walk over the queries' rows that meets each edge's key. It has no outputs yet.
inline SpMM over_keys(const NodeAttention& p) {
  SpMM walk{query_rows(p), p.num_loops, key_rows(p).index, p.edge_rows.index, p.key, p.query, p.edge_key, p.att};
  walk.message = p.score == Score::gatv2 ? Message::gatv2 : Message::linear, walk.slope = p.slope;
  return walk;
}

// For each row: any `logits`, then `softmax`, then any `sum`.
struct ForwardSteps {
  SpMM logits;
  Softmax softmax;
  SpMM sum;
  SpMM later_sum;  // It takes the place of `sum` if its rows are not the softmax's.

  explicit ForwardSteps(const NodeAttention& p)
      : logits{}, softmax{logits_of(p), p.scale, p.weight, p.scaled_weight, p.edge_weight}, sum{}, later_sum{} {
    if (p.score != Score::additive) {
      logits = over_keys(p);
      logits.dots = softmax.logits.edge_score = p.weight;
      softmax.logits.loop_fill = LoopFill::given;
    }
    SpMM& values = p.normalize_by_src ? later_sum : sum;
    values = weighted_sum(p.dst, p.num_loops, p.src.index, p.value, p.scale ? p.scaled_weight : p.weight, p.out);
    values.z = p.edge_value, values.z_row = p.edge_rows.index;
  }
};

// In order: before(), then for each row `softmax` and any `query_sum`, then after().
struct BackwardSteps {
  const NodeAttentionGrad& p;
  const NodeAttention& in;
  const Context& context;
  SoftmaxGrad softmax;
  SpMM query_sum;

  BackwardSteps(const NodeAttentionGrad& p, const Context& context)
      : p(p),
        in(p.forward),
        context(context),
        softmax{logits_of(in), in.scale, in.weight, p.grad_scaled_weight, p.grad_weight, p.grad_edge_weight},
        query_sum{} {
    const bool per_message = in.loop_fill == LoopFill::given && p.grad_edge_score;
    softmax.grad_logit = per_message ? p.grad_edge_score : context.scalars(in.weight.rows, in.value);
    softmax.grad_row_score = p.grad_dst_score;
    if (p.grad_edge_score && !per_message)
      softmax.grad_edge_score = in.edge_rows ? context.scalars(in.dst.nnz, in.value) : p.grad_edge_score;
    if (in.score == Score::additive) return;
    query_sum = over_keys(in);
    query_sum.weight = softmax.grad_logit, query_sum.out = p.grad_query;
  }

  // The gradients of the values and of the scaled weights. A walk by an operand's rows gives its part of both.
  void before() const {
    const Scalars weight = in.scale ? in.scaled_weight : in.weight;
    SpMM walk = weighted_sum(in.src, in.num_loops, in.dst.index, p.grad_out, weight, p.grad_value);
    walk.y = in.value, walk.dots = p.grad_scaled_weight;
    spmm(walk, context);
    if (!in.edge_value) return;
    walk.rows = in.edge_rows, walk.num_loops = 0;
    walk.y = in.edge_value, walk.out = p.grad_edge_value, walk.accumulate_dots = true;
    spmm(walk, context);
  }

  // From the logits' gradient to those of the operands that belong to other rows.
  void after() const {
    if (in.score == Score::additive) return additive();
    const Index queries = query_rows(in).index;
    const SpMM by_key = weighted_sum(key_rows(in), in.num_loops, queries, in.query, softmax.grad_logit, p.grad_key);
    const SpMM by_edge = weighted_sum(in.edge_rows, 0, queries, in.query, softmax.grad_logit, p.grad_edge_key);
    if (in.score == Score::gatv2) return gatv2(by_key, by_edge);
    spmm(by_key, context);
    spmm(by_edge, context);
  }

 private:
  void additive() const {
    spmm(segment_sum(in.src, in.num_loops, softmax.grad_logit, p.grad_src_score, in.value), context);
    if (in.edge_rows) spmm(segment_sum(in.edge_rows, 0, softmax.grad_edge_score, p.grad_edge_score, in.value), context);
  }

  // Let u = key + query + edge_key, and G the sum of grad_logit * f'(u) over the edges that use a row of one of them.
  // That row's gradient is att * G. Since f(u) = f'(u) * u, the gradient of att is the sum of row * G.
  void gatv2(SpMM by_key, SpMM by_edge) const {
    by_key.message = by_edge.message = Message::gatv2, by_key.slope = by_edge.slope = in.slope;
    by_key.y = in.key, by_key.z = in.edge_key, by_key.z_row = in.edge_rows.index;
    by_key.out = context.features(in.key.rows, in.key);
    by_edge.y = in.edge_key, by_edge.z = in.key, by_edge.z_row = key_rows(in).index;
    spmm(by_key, context);
    spmm(by_edge, context);

    Few<ProjectionGrad> parts{};
    const auto add = [&](const Features& features, const Features& sums, const Features& grad) {
      Features grad_att = p.grad_att;
      grad_att.data = static_cast<char*>(grad_att.data) + parts.size * grad_att.stride * bytes_of(grad_att.dtype);
      parts.push_back({features, in.att, sums, grad, grad_att, {}, sums.data != grad.data});
    };
    add(in.key, by_key.out, p.grad_value);
    add(in.query, p.grad_query, p.grad_query);
    if (in.edge_rows) add(in.edge_key, p.grad_edge_key, p.grad_edge_key);
    scores_backward(parts, context);
  }
};

}  // namespace egat
