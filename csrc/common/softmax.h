// The softmax over one row's edges and its virtual loop, and its gradient. A team of threads shares the row.
#pragma once

#include "params.h"

namespace egat {

// An edge's logit is LeakyReLU(row_score + col_score + edge_score).
struct Logits {
  CSR rows;
  Index col, edge_row;
  Scalars row_score, col_score, edge_score;
  int heads, num_loops;
  LoopRule loop_rule;
  LoopFill loop_fill;
  double slope;
};

// `weight` may be `edge_score` too.
struct Softmax {
  Logits logits;
  Scalars scale, weight, scaled_weight, edge_weight;
};

// `grad_edge_score` has a row per edge, whatever `edge_row` says.
struct SoftmaxGrad {
  Logits logits;
  Scalars scale, weight, grad_scaled_weight, grad_weight, grad_edge_weight;
  Scalars grad_logit, grad_row_score, grad_edge_score;
};

template <class V>
struct RowLogits {
  const Logits& p;
  int row, head;
  Range edges;
  V row_score, slope;

  EGAT_FN RowLogits(const Logits& p, int row, int head)
      : p(p),
        row(row),
        head(head),
        edges(p.rows.row(row)),
        row_score(p.row_score.load_or_zero<V>(row, head)),
        slope(splat<V>(p.slope)) {}

  EGAT_FN bool has_loop() const { return row < p.num_loops; }
  EGAT_FN int loop() const { return p.rows.nnz + row; }
  // The share of each real edge in the virtual loop's edge feature.
  EGAT_FN V share() const {
    return splat<V>(p.loop_fill == LoopFill::mean && edges.size() ? 1 / Lane<V>(edges.size()) : 0);
  }
  EGAT_FN V edge_score(int edge) const { return p.edge_score ? p.edge_score.load<V>(p.edge_row(edge), head) : V{}; }
  EGAT_FN V score(int col, V of_edge) const { return row_score + p.col_score.load_or_zero<V>(col, head) + of_edge; }
  EGAT_FN V loop_score(V edge_score_sum) const {
    if (p.loop_fill == LoopFill::zeros) return score(row, V{});
    return score(row, p.loop_fill == LoopFill::given ? edge_score(loop()) : edge_score_sum * share());
  }
};

template <class V, class Team>
EGAT_FN void softmax_row(const Softmax& p, int row, int head, const Team& team) {
  const RowLogits<V> in(p.logits, row, head);
  const int32_t* perm = p.logits.rows.perm;
  const int first = in.edges.begin + team.rank;
  const bool replaces_loops = p.logits.loop_rule == LoopRule::replace;

  V max_logit = lowest<V>(), edge_score_sum{};
  int real_loops = 0;
  for (int k = first; k < in.edges.end; k += team.size) {
    const int edge = perm[k], col = p.logits.col(edge);
    const V edge_score = in.edge_score(edge);
    const V logit = replaces_loops && col == row ? lowest<V>() : leaky(in.score(col, edge_score), in.slope);
    p.weight.store(edge, head, logit);
    max_logit = larger(max_logit, logit);
    edge_score_sum += edge_score;
    real_loops += col == row;
  }
  if (p.logits.loop_fill == LoopFill::mean) edge_score_sum = team.sum(edge_score_sum);
  const bool uses_loop = in.has_loop() && (p.logits.loop_rule != LoopRule::missing || team.sum(real_loops) == 0);
  const V loop_logit = uses_loop ? leaky(in.loop_score(edge_score_sum), in.slope) : lowest<V>();
  max_logit = team.max(larger(max_logit, loop_logit));

  V total{};
  for (int k = first; k < in.edges.end; k += team.size) {
    const V weight = exp_negative(p.weight.load<V>(perm[k], head) - max_logit);
    p.weight.store(perm[k], head, weight);
    total += weight;
  }
  V loop_weight = uses_loop ? exp_negative(loop_logit - max_logit) : V{};
  const V inverse = Lane<V>(1) / (team.sum(total) + loop_weight);
  loop_weight *= inverse;

  const auto scaled = [&](int edge, V weight) { return p.scale ? weight * p.scale.load<V>(edge, head) : weight; };
  const auto store = [&](int edge, V weight) {
    p.weight.store(edge, head, weight);
    if (p.scale) p.scaled_weight.store(edge, head, scaled(edge, weight));
  };
  const V loop_share = in.has_loop() ? scaled(in.loop(), loop_weight) * in.share() : V{};
  for (int k = first; k < in.edges.end; k += team.size) {
    const V weight = p.weight.load<V>(perm[k], head) * inverse;
    store(perm[k], weight);
    if (p.edge_weight) p.edge_weight.store(perm[k], head, scaled(perm[k], weight) + loop_share);
  }
  team.sync();  // Every thread has read the loop's logit, which its weight may overwrite.
  if (in.has_loop() && team.rank == 0) store(in.loop(), loop_weight);
}

template <class V, class Team>
EGAT_FN void softmax_row(const SoftmaxGrad& p, int row, int head, const Team& team) {
  const RowLogits<V> in(p.logits, row, head);
  const int32_t* perm = p.logits.rows.perm;
  const int first = in.edges.begin + team.rank;
  const bool mean = p.logits.loop_fill == LoopFill::mean;
  const auto grad_of_weight = [&](int edge, V edge_grad) {
    const V grad = p.grad_scaled_weight.load<V>(edge, head) + edge_grad;
    return (p.scale ? grad * p.scale.load<V>(edge, head) : grad) + p.grad_weight.load_or_zero<V>(edge, head);
  };

  // Each weight's whole gradient waits in `grad_logit`, so that both loops see the same bits of it.
  V delta{}, edge_score_sum{}, edge_grad_sum{};
  for (int k = first; k < in.edges.end; k += team.size) {
    const int edge = perm[k];
    const V edge_grad = p.grad_edge_weight.load_or_zero<V>(edge, head), grad = grad_of_weight(edge, edge_grad);
    p.grad_logit.store(edge, head, grad);
    delta += p.weight.load<V>(edge, head) * grad;
    edge_grad_sum += edge_grad;
    if (mean) edge_score_sum += in.edge_score(edge);
  }
  delta = team.sum(delta);
  if (mean) edge_score_sum = team.sum(edge_score_sum), edge_grad_sum = team.sum(edge_grad_sum);

  V loop_grad{};
  if (in.has_loop()) {
    const V weight = p.weight.load<V>(in.loop(), head);
    const V grad = grad_of_weight(in.loop(), mean ? edge_grad_sum * in.share() : V{});
    delta += weight * grad;
    loop_grad = weight * (grad - delta) * leaky_rate(in.loop_score(edge_score_sum), in.slope);
    if (team.rank == 0) p.grad_logit.store(in.loop(), head, loop_grad);
  }

  const V loop_share = loop_grad * in.share();
  V total{};
  for (int k = first; k < in.edges.end; k += team.size) {
    const int edge = perm[k];
    const V rate = leaky_rate(in.score(p.logits.col(edge), in.edge_score(edge)), in.slope);
    const V grad = p.weight.load<V>(edge, head) * (p.grad_logit.load<V>(edge, head) - delta) * rate;
    p.grad_logit.store(edge, head, grad);
    if (p.grad_edge_score) p.grad_edge_score.store(edge, head, grad + loop_share);
    total += grad;
  }
  if (!p.grad_row_score) return;
  total = team.sum(total) + loop_grad;
  if (team.rank == 0) p.grad_row_score.store(row, head, total);
}

}  // namespace egat
