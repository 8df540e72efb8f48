// The line block's maths on scores, which the CPU's sweep and the GPU's tiles share. docs/algorithm.md derives it.
//
// An `id` numbers a direction of an edge, as a CSR does. Ids below num_edges are side 0, and their reverses side 1.
// The sides take turns, so that the two vertices of an undirected edge never write its row at the same time.
#pragma once

#include "spmm.h"

namespace egat {

EGAT_FN int num_sides(const LineAttention& p) { return p.dst.nnz > p.num_edges ? 2 : 1; }
EGAT_FN int side_of(const LineAttention& p, int id) { return id >= p.num_edges; }
EGAT_FN int edge_of(const LineAttention& p, int id) { return id - (p.num_edges & -side_of(p, id)); }
// The edge's row of `value` and of its scores.
EGAT_FN int row_of(const LineAttention& p, int edge) { return p.edge_rows.index(edge); }
EGAT_FN bool has_table(const LineAttention& p) { return p.edge_rows && num_sides(p) == 1; }
EGAT_FN bool is_loop(const LineAttention& p, int id) { return p.src.index.data[id] == p.dst.index.data[id]; }
// Whether the edge is both a key and a query of the vertex, where it must not attend to itself.
EGAT_FN bool meets_itself(const LineAttention& p, int id) { return num_sides(p) == 2 || is_loop(p, id); }
// Whether no later side has this edge.
EGAT_FN bool is_last_side(const LineAttention& p, int id) {
  return side_of(p, id) + 1 == num_sides(p) || is_loop(p, id);
}

// The rows of `softmax` that belong to an edge.
EGAT_FN int64_t max_logit_row(int edge) { return 3 * int64_t(edge); }
EGAT_FN int64_t total_row(int edge) { return 3 * int64_t(edge) + 1; }
EGAT_FN int64_t self_weight_row(int edge) { return 3 * int64_t(edge) + 2; }

// LeakyReLU for a slope from 0 to 1. In this form no compiler fuses the product into a later subtraction, so a row's
// largest logit minus itself is exactly zero wherever it is computed.
template <class V>
EGAT_FN V line_logit(V score, V slope) {
  return larger(score, score * slope);
}

// The node block's sum of edge features.
inline SpMM pooling_of(const LineAttention& p) {
  return weighted_sum(p.dst, 0, p.edge_rows.index, p.value, p.pool_weight, p.pooled);
}

// The score with which an edge attends to itself, before LeakyReLU.
template <class V>
EGAT_FN V self_score(const LineAttention& p, V query_score, V key_score, V via_one_end, V via_other_end) {
  return query_score + key_score + (p.mean_via ? (via_one_end + via_other_end) * Lane<V>(0.5) : V{});
}

template <class V>
EGAT_FN V self_score(const LineAttention& p, int edge, int head) {
  const int row = row_of(p, edge), src = p.src.index.data[edge], dst = p.dst.index.data[edge];
  return self_score(p, p.query_score.load<V>(row, head), p.key_score.load<V>(row, head), p.via_score.load<V>(src, head),
                    p.via_score.load<V>(dst, head));
}

// One query's sums over the keys of one vertex, on LeakyReLU's high and low branch: of the weights, and of the weights
// times (the query's gradient . the key's row).
template <class V>
struct BranchSums {
  V high_mass, low_mass, high_dot, low_dot;

  EGAT_FN V mass() const { return high_mass + low_mass; }
  EGAT_FN V dot() const { return high_dot + low_dot; }
  // The gradient of the query's score there. If one key has all the weight, each difference is exactly zero.
  EGAT_FN V grad(V delta, V slope) const {
    return (high_dot - delta * high_mass) + slope * (low_dot - delta * low_mass);
  }
};

// What the backward pass holds per edge. With a relation table the last three are scratch; else they are its outputs.
struct EdgeGrads {
  Scalars pair;  // [nnz]: of the score that a query brings to its vertex
  Scalars self;  // [edges]: of the self score
  Scalars query_score, key_score;
  Features value;

  EdgeGrads(const LineAttentionGrad& p, const Context& context)
      : pair(context.scalars(p.forward.dst.nnz, p.grad_out)),
        self(context.scalars(p.forward.num_edges, p.grad_out)),
        query_score(p.grad_query_score),
        key_score(p.grad_key_score),
        value(p.grad_value) {
    if (!has_table(p.forward)) return;
    query_score = context.scalars(p.forward.num_edges, p.grad_out);
    key_score = context.scalars(p.forward.num_edges, p.grad_out);
    value = context.features(p.forward.num_edges, p.grad_out);
  }

  void sum_by_relation(const LineAttentionGrad& p, const Context& context) const {
    if (!has_table(p.forward)) return;
    const CSR& relations = p.forward.edge_rows;
    spmm(weighted_sum(relations, 0, {}, value, {}, p.grad_value), context);
    spmm(segment_sum(relations, 0, query_score, p.grad_query_score, value), context);
    spmm(segment_sum(relations, 0, key_score, p.grad_key_score, value), context);
  }
};

// A vertex's score is part of its queries' scores, and half of it part of the self score of each edge that ends there.
template <class V, class Team>
EGAT_FN void via_gradient(const LineAttentionGrad& p, const EdgeGrads& grads, int vertex, int head, const Team& team) {
  const LineAttention& in = p.forward;
  const Range queries = in.src.row(vertex), keys = in.dst.row(vertex);
  V pairs{}, selves{};
  for (int k = queries.begin + team.rank; k < queries.end; k += team.size) {
    const int id = in.src.perm[k];
    pairs += grads.pair.load<V>(id, head);
    if (in.mean_via && id < in.num_edges) selves += grads.self.load<V>(id, head);
  }
  for (int k = keys.begin + team.rank; in.mean_via && k < keys.end; k += team.size)
    if (const int id = in.dst.perm[k]; id < in.num_edges) selves += grads.self.load<V>(id, head);
  const V sum = team.sum(pairs + selves * Lane<V>(0.5));
  if (team.rank == 0) p.grad_via_score.store(vertex, head, sum);
}

}  // namespace egat
