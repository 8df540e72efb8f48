// The passes' arguments. Each struct mirrors the record of the same name in egat_kernels/backends/passes.py, which says
// what it computes.
#pragma once

#include "operands.h"

namespace egat {

enum class Score { additive, gatv2, dot };
enum class LoopRule { missing, replace, add };
enum class LoopFill { zeros, mean, given };
enum class Reduce { sum, max, ties };
enum class Activation { identity, relu, gelu };

template <class T>
struct Few {
  static constexpr int kCapacity = 3;
  T items[kCapacity];
  int size;

  void push_back(const T& item) { items[size++] = item; }
  const T* begin() const { return items; }
  const T* end() const { return items + size; }
};

// The scores of attention vector k start at row k * features.rows.
struct Projection {
  Features features, att;
  Scalars scores;
};

// GATv2 has one attention vector, and a gradient for each channel's product with it in place of `grad_scores`.
struct ProjectionGrad {
  Features features, att, grad_products, grad_features, grad_att;
  Scalars grad_scores;
  bool accumulate;
};

struct NodeAttention {
  Score score;
  CSR src, dst, edge_rows;
  int heads, num_loops;
  LoopRule loop_rule;
  LoopFill loop_fill;
  double slope;
  bool normalize_by_src;
  Features value, key, query, edge_key, edge_value, att, out;
  Scalars src_score, dst_score, edge_score, scale, weight, scaled_weight, edge_weight;
};

struct NodeAttentionGrad {
  NodeAttention forward;
  Features grad_out, grad_value, grad_key, grad_query, grad_edge_key, grad_edge_value, grad_att;
  Scalars grad_weight, grad_edge_weight, grad_scaled_weight, grad_src_score, grad_dst_score, grad_edge_score;
};

struct LineAttention {
  CSR src, dst, edge_rows;
  int heads, num_edges;
  double slope;
  bool mean_via;
  Features value, out, pooled;
  Scalars query_score, key_score, via_score, pool_weight, softmax;
  Index order;
};

struct LineAttentionGrad {
  LineAttention forward;
  Features grad_out, grad_pooled, grad_value;
  Scalars grad_query_score, grad_key_score, grad_via_score, grad_pool_weight;
};

struct Aggregate {
  CSR src, dst;
  int num_loops;
  Reduce reduce;
  Features x, edge_term, maxima, out;
  Scalars weight;
};

struct AggregateGrad {
  Aggregate forward;
  Features grad_out, grad_x, grad_edge_term;
  Scalars grad_weight;
};

struct Activate {
  Activation kind;
  Features x, out;
  Index seed;
  uint32_t threshold;
  double scale;
};

struct ActivateGrad {
  Activate forward;
  Features grad_out, grad_x;
};

// A user's indices, contiguous and unchecked.
struct RawIndex {
  const void* data;
  int rows, columns;
  bool is_int64;
};

struct Plan {
  RawIndex index;
  bool undirected;
  Few<CSR> csrs;
  int num_loops, sorted_row = -1;
};

// See egat_kernels/backends/sorted_plan.py.
struct PlanSort {
  Plan plan;
  Index keys, stats;
  const int64_t* order;
  int blocks;
};

}  // namespace egat
