// The softmax over one group of arcs and its virtual loop, and its gradient.
#pragma once

#include "params.h"

namespace egat {

template <class V>
struct RowLogits {
  const Logits& p;
  int row, head, begin, end;
  V base, slope;

  EGAT_FN RowLogits(const Logits& p, int row, int head)
      : p(p), row(row), head(head), begin(p.rows.ptr[row]), end(p.rows.ptr[row + 1]),
        base(p.row_score.load_or_zero<V>(row, head)), slope(splat<V>(p.slope)) {}

  EGAT_FN bool has_loop() const { return row < p.loops; }
  EGAT_FN int loop_arc() const { return p.rows.arcs + row; }
  // The share of each real arc in the virtual loop's edge feature.
  EGAT_FN V share() const { return splat<V>(p.fill == LoopFill::mean && end > begin ? 1 / Lane<V>(end - begin) : 0); }
  EGAT_FN V arc_term(int arc) const { return p.arc_score ? p.arc_score.load<V>(p.arc_index(arc), head) : V{}; }
  EGAT_FN V score(int neighbour, V term) const { return base + p.neighbour_score.load_or_zero<V>(neighbour, head) + term; }
  EGAT_FN V loop_score(V term_sum) const {
    if (p.fill == LoopFill::zeros) return score(row, V{});
    return score(row, p.fill == LoopFill::given ? arc_term(loop_arc()) : term_sum * share());
  }
};

EGAT_FN const Groups& groups_of(const Softmax& p) { return p.logits.rows; }
EGAT_FN const Groups& groups_of(const SoftmaxBackward& p) { return p.logits.rows; }

template <class V, class Team>
EGAT_FN void per_group(const Softmax& p, int row, int head, const Team& team) {
  const RowLogits<V> in(p.logits, row, head);
  const int32_t* arcs = p.logits.rows.arc;
  const bool replace = p.logits.rule == LoopRule::replace;

  V peak = lowest<V>(), terms{};
  int real_loops = 0;
  for (int k = in.begin + team.rank; k < in.end; k += team.size) {
    const int arc = arcs[k], neighbour = p.logits.neighbour(arc);
    const V term = in.arc_term(arc);
    const V logit = replace && neighbour == row ? lowest<V>() : leaky(in.score(neighbour, term), in.slope);
    p.weight.store(arc, head, logit);
    peak = larger(peak, logit);
    terms += term;
    real_loops += neighbour == row;
  }
  peak = team.max(peak);
  terms = team.sum(terms);
  real_loops = team.sum(real_loops);
  const bool loop = in.has_loop() && (p.logits.rule != LoopRule::missing || real_loops == 0);
  const V loop_logit = loop ? leaky(in.loop_score(terms), in.slope) : lowest<V>();
  peak = larger(peak, loop_logit);

  V total{};
  for (int k = in.begin + team.rank; k < in.end; k += team.size) {
    const V weight = exp_negative(p.weight.load<V>(arcs[k], head) - peak);
    p.weight.store(arcs[k], head, weight);
    total += weight;
  }
  V loop_weight = loop ? exp_negative(loop_logit - peak) : V{};
  const V scale = Lane<V>(1) / (team.sum(total) + loop_weight);
  loop_weight *= scale;

  const V borrowed = loop_weight * in.share();
  for (int k = in.begin + team.rank; k < in.end; k += team.size) {
    const V weight = p.weight.load<V>(arcs[k], head) * scale;
    p.weight.store(arcs[k], head, weight);
    if (p.edge_weight) p.edge_weight.store(arcs[k], head, weight + borrowed);
  }
  if (in.has_loop() && team.rank == 0) p.weight.store(in.loop_arc(), head, loop_weight);
}

template <class V, class Team>
EGAT_FN void per_group(const SoftmaxBackward& p, int row, int head, const Team& team) {
  const RowLogits<V> in(p.logits, row, head);
  const int32_t* arcs = p.logits.rows.arc;
  const bool mean = p.logits.fill == LoopFill::mean;

  V delta{}, terms{}, edge_grads{};
  for (int k = in.begin + team.rank; k < in.end; k += team.size) {
    const int arc = arcs[k];
    const V edge_grad = p.grad_edge_weight.load_or_zero<V>(arc, head);
    delta += p.weight.load<V>(arc, head) * (p.grad_weight.load<V>(arc, head) + edge_grad);
    edge_grads += edge_grad;
    if (mean) terms += in.arc_term(arc);
  }
  delta = team.sum(delta);
  terms = team.sum(terms);
  edge_grads = team.sum(edge_grads);

  V loop_grad{};
  if (in.has_loop()) {
    const V weight = p.weight.load<V>(in.loop_arc(), head);
    const V grad = p.grad_weight.load<V>(in.loop_arc(), head) + edge_grads * in.share();
    delta += weight * grad;
    loop_grad = weight * (grad - delta) * leaky_rate(in.loop_score(terms), in.slope);
    if (team.rank == 0) p.grad_logit.store(in.loop_arc(), head, loop_grad);
  }

  const V borrowed = loop_grad * in.share();
  V total{};
  for (int k = in.begin + team.rank; k < in.end; k += team.size) {
    const int arc = arcs[k];
    const V grad = p.grad_weight.load<V>(arc, head) + p.grad_edge_weight.load_or_zero<V>(arc, head);
    const V rate = leaky_rate(in.score(p.logits.neighbour(arc), in.arc_term(arc)), in.slope);
    const V logit_grad = p.weight.load<V>(arc, head) * (grad - delta) * rate;
    p.grad_logit.store(arc, head, logit_grad);
    if (p.grad_arc_score) p.grad_arc_score.store(arc, head, logit_grad + borrowed);
    total += logit_grad;
  }
  total = team.sum(total) + loop_grad;
  if (p.grad_row_score && team.rank == 0) p.grad_row_score.store(row, head, total);
}

EGAT_FN const Scalars& output_of(const Softmax& p) { return p.weight; }
EGAT_FN const Scalars& output_of(const SoftmaxBackward& p) { return p.grad_logit; }

}  // namespace egat
