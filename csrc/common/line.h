// The line block's steps that touch scores only. docs/algorithm.md derives them.
#pragma once

#include "params.h"

namespace egat {

// A top key that leads by more than this would cancel when subtracted from its own row's sum.
constexpr float kSafeLead = 1.0f;

EGAT_FN const Groups& groups_of(const TopKeys& p) { return p.line.dst; }
EGAT_FN const Scalars& output_of(const TopKeys& p) { return p.top; }

template <class V, class Team>
EGAT_FN void per_group(const TopKeys& p, int vertex, int head, const Team& team) {
  const Groups& keys = p.line.dst;
  V first = lowest<V>(), second = first;
  for (int k = keys.ptr[vertex] + team.rank; k < keys.ptr[vertex + 1]; k += team.size) {
    const V score = p.key_score.load<V>(p.line.feature(keys.arc[k]), head);
    second = score > first ? first : larger(second, score);
    first = larger(first, score);
  }
  const V top = team.max(first);
  const V holders = team.sum(first == top ? splat<V>(1) : V{});
  second = team.max(first == top ? second : first);
  if (team.rank != 0) return;
  p.top.store(vertex, head, top);
  p.top.store(int64_t(keys.count) + vertex, head, holders > splat<V>(1) ? top : second);
}

EGAT_FN int count_of(const LineFactors& p) { return p.line.arcs(); }
EGAT_FN const Scalars& output_of(const LineFactors& p) { return p.peak; }

template <class V>
EGAT_FN void per_element(const LineFactors& p, int arc, int head) {
  const Line& line = p.line;
  const int64_t items = line.items(), vertices = line.dst.count, query = line.arcs() + arc;
  const int from = line.src.key[arc], to = line.dst.key[arc], row = line.feature(arc);
  const V slope = splat<V>(line.slope), zero{}, lead = splat<V>(kSafeLead);
  const V c = p.key_score.load<V>(row, head);
  const V a = p.query_score.load<V>(row, head) + p.via_score.load<V>(from, head);
  const bool has_own = line.sides() == 2 || from == to;
  const bool dropped = arc >= line.edges && from == to;
  p.position.store(arc, head, c);
  p.position.store(query, head, -a);

  // As a key of the vertex that it enters.
  V first = p.top.load<V>(to, head), second = p.top.load<V>(vertices + to, head);
  p.factor.store(arc, head, exp_negative(c - first));
  p.factor.store(items + arc, head, exp_negative(slope * (c - first)));
  const bool two_rounds = p.factor.rows > 2 * items;
  if (two_rounds) {
    const auto runner_up = (first - second > lead) & (c != first);
    p.factor.store(2 * items + arc, head, runner_up ? exp_negative(c - second) : zero);
    p.factor.store(3 * items + arc, head, runner_up ? exp_negative(slope * (c - second)) : zero);
  }

  // As a query of the vertex that it leaves. One whose own key leads by far waits for the second round.
  first = dropped ? lowest<V>() : p.top.load<V>(from, head);
  second = p.top.load<V>(vertices + from, head);
  const auto waits = (first - second > (has_own ? lead : splat<V>(INFINITY))) & (c == first);
  const V best = waits ? second : first;
  const auto empty = best == lowest<V>();
  const V u = a + best, peak = empty ? best : leaky(u, slope);
  const V weaker = exp_negative((Lane<V>(1) - slope) * (u > zero ? -u : u));
  const V high = empty ? zero : u > zero ? splat<V>(1) : weaker;
  const V low = empty ? zero : u > zero ? weaker : splat<V>(1);
  p.factor.store(query, head, waits ? zero : high);
  p.factor.store(items + query, head, waits ? zero : low);
  if (two_rounds) {
    p.factor.store(2 * items + query, head, waits ? high : zero);
    p.factor.store(3 * items + query, head, waits ? low : zero);
  }
  p.peak.store(arc, head, peak);

  // Its own key's weight, formed exactly as the sweep forms it, so that subtracting it leaves nothing behind.
  V own = zero;
  const V rate = leaky_rate(a + c, slope);
  if (has_own) own = (waits | empty) ? zero : (a + c > zero ? high : low) * exp_negative(rate * (c - first));
  p.own.store(arc, head, own);
  p.own_rate.store(arc, head, own * rate);
}

EGAT_FN int count_of(const LineMerge& p) { return p.line.edges; }
EGAT_FN const Scalars& output_of(const LineMerge& p) { return p.keep; }

template <class V>
EGAT_FN void per_element(const LineMerge& p, int edge, int head) {
  const Line& line = p.line;
  const int64_t arcs = line.arcs();
  const int row = line.feature(edge);
  const V slope = splat<V>(line.slope);
  V u = p.query_score.load<V>(row, head) + p.key_score.load<V>(row, head);
  if (p.mean_via)
    u += (p.via_score.load<V>(line.src.key[edge], head) + p.via_score.load<V>(line.dst.key[edge], head)) * Lane<V>(0.5);

  V peak = leaky(u, slope);
  for (int arc = edge; arc < arcs; arc += line.edges) peak = larger(peak, p.peak.load<V>(arc, head));
  V self = exp_negative(leaky(u, slope) - peak), total = self;
  for (int arc = edge; arc < arcs; arc += line.edges) {
    const V mass = p.mass.load<V>(arc, head) + p.mass.load<V>(arcs + arc, head) - p.own.load<V>(arc, head);
    total += mass * exp_negative(p.peak.load<V>(arc, head) - peak);
  }
  const V inverse = Lane<V>(1) / total;
  self *= inverse;

  V keep = self;
  for (int arc = edge; arc < arcs; arc += line.edges) {
    const V scale = exp_negative(p.peak.load<V>(arc, head) - peak) * inverse;
    const auto rescale = [&](const Scalars& what, int64_t at) { what.store(at, head, what.load<V>(at, head) * scale); };
    for (int64_t query = arcs + arc; query < p.factor.rows; query += line.items()) rescale(p.factor, query);
    rescale(p.mass, arc);
    rescale(p.mass, arcs + arc);
    rescale(p.own_rate, arc);
    keep -= p.own.load<V>(arc, head) * scale;
  }
  p.keep.store(edge, head, keep);
  p.self_rate.store(edge, head, self * leaky_rate(u, slope));
}

EGAT_FN int count_of(const LineMergeBackward& p) { return p.line.edges; }
EGAT_FN const Scalars& output_of(const LineMergeBackward& p) { return p.delta; }

template <class V>
EGAT_FN void per_element(const LineMergeBackward& p, int edge, int head) {
  const Line& line = p.line;
  const int64_t arcs = line.arcs();
  const V self_dot = p.self_dot.load<V>(edge, head);
  V delta = p.keep.load<V>(edge, head) * self_dot;
  for (int arc = edge; arc < arcs; arc += line.edges)
    delta += p.probe.load<V>(arc, head) + p.probe.load<V>(arcs + arc, head);
  p.delta.store(edge, head, delta);

  const V self_grad = p.self_rate.load<V>(edge, head) * (self_dot - delta);
  V query_grad = self_grad, key_grad = self_grad;
  for (int arc = edge; arc < arcs; arc += line.edges) {
    const V high = p.probe.load<V>(arc, head) - delta * p.mass.load<V>(arc, head);
    const V low = p.probe.load<V>(arcs + arc, head) - delta * p.mass.load<V>(arcs + arc, head);
    const V own_grad = p.own_rate.load<V>(arc, head) * (self_dot - delta);
    const V block_grad = high + splat<V>(line.slope) * low - own_grad;
    const V end_grad = p.grad_via_dst && arc == edge ? self_grad * Lane<V>(0.5) : V{};
    query_grad += block_grad;
    key_grad -= own_grad;
    p.grad_via_src.store(arc, head, block_grad + end_grad);
    if (p.grad_via_dst) p.grad_via_dst.store(arc, head, end_grad);
  }
  p.grad_query.store(edge, head, query_grad);
  p.grad_key.store(edge, head, key_grad);
}

// What one item does in a sweep: a writer adds its row to the running sums, a reader takes from them.
template <SweepMode Mode>
struct SweepItem {
  static constexpr bool kTransposed = Mode == SweepMode::transposed;
  int arc, edge;
  bool writes, reads;

  EGAT_FN SweepItem(const Sweep& p, int item) : arc(p.line.arc_of(item)), edge(p.line.edge_of(arc)) {
    writes = (item >= p.line.arcs()) == kTransposed;
    reads = (!writes) & ((p.side < 0) | (p.side == (arc != edge)));
  }
  // The operand that is summed, and the one that a reader multiplies the sums with.
  static EGAT_FN const Features& summed(const Sweep& p) { return kTransposed ? p.grad : p.values; }
  static EGAT_FN const Features& partner(const Sweep& p) { return kTransposed ? p.values : p.grad; }
  EGAT_FN int summed_row(const Sweep& p) const { return kTransposed ? edge : p.line.feature(arc); }
  EGAT_FN int partner_row(const Sweep& p) const { return kTransposed ? p.line.feature(arc) : edge; }
  // Which factor (0 high, 1 low) applies between a reader and the writers before it; the other applies to those after.
  static constexpr int kBefore = kTransposed ? 0 : 1;
};

}  // namespace egat
