// The line block pairs each query of a vertex with each of its keys. A kernel takes one of the two as its rows, which
// stay in registers, and the other as its columns, which it reads. This file says what a column is.
#pragma once

#include "common/hubs.h"
#include "common/line_attention.h"
#include "fragment.cuh"

namespace egat {

constexpr int kTileChannels = 16;  // per lane
using TileRow = Fragment<kTileChannels>;

inline Layout tile_layout(const Features& features) { return Layout(features.width, kTileChannels, 4); }
inline Hubs sweep_hubs() { return {tuning.hub_degree, std::min(tuning.sweep_chunk, tuning.hub_degree)}; }

// The head and panel that a team works on, and this lane's part of them.
template <int V>
struct Slice {
  int head;
  Place<kTileChannels, V> place;
  // Every lane of every panel has a number among the `parts` of a row. Sums over channels are linear, so each lane
  // keeps its own part of them, and the inner loops need no shuffles.
  int part, parts;

  __device__ __forceinline__ Slice(const Layout& layout, int heads, int head, int panel, int rank)
      : head(head),
        place(layout, head, panel, rank),
        part((head * layout.panels + panel) * layout.lanes + rank),
        parts(heads * layout.panels * layout.lanes) {}

  template <class T>
  __device__ __forceinline__ T& of(T* table, int64_t row) const {
    return table[row * parts + part];
  }
};

// What a pair adds to its row: the column's channels and its `extra`, times factor * exp(logit - the row's max_logit).
struct Term {
  float logit;
  bool is_high;  // whether the pair is on LeakyReLU's high branch
  float factor, extra;
};

// A CSR's edges in the order that the kernels take them: for each head, hubs' edges by ascending score.
struct Order {
  const int32_t* sorted;  // [heads, nnz], or null if there are no hubs

  __device__ __forceinline__ int operator()(const CSR& csr, int head, int position) const {
    return sorted ? sorted[int64_t(head) * csr.nnz + position] : csr.perm[position];
  }
};

// Keys as columns. Their `extra` is 1, so its sum is the sum of the weights.
struct Keys {
  // A hub's top two keys are in no chunk. Every query meets them directly, so what it subtracts is never dominant.
  static constexpr int kSetAside = 2;
  Order order;

  struct alignas(16) Column {
    TileRow row;
    float score, pool_weight;
    int edge;

    __device__ __forceinline__ Term term(float sum, float slope) const {
      return {line_logit(sum, slope), sum > 0, 1, 1};
    }
    // Its own factor of a pair's weight, on a branch that multiplies scores by `rate`.
    __device__ __forceinline__ Term on_branch(float rate) const { return {rate * score, false, 1, 1}; }
  };

  static EGAT_FN const CSR& csr(const LineAttention& p) { return p.dst; }
  static __device__ __forceinline__ float score(const LineAttention& p, int id, int, int head) {
    return p.key_score.load<float>(row_of(p, edge_of(p, id)), head);
  }

  template <class T, int V>
  __device__ __forceinline__ Column column(const LineAttention& p, int id, int vertex, const Slice<V>& slice) const {
    const int edge = edge_of(p, id);
    return {slice.place.load(p.value.row<T>(row_of(p, edge))), score(p, id, vertex, slice.head),
            p.pooled ? p.pool_weight.load<float>(id, slice.head) : 0.0f, edge};
  }
};

// Queries as columns, in the backward pass. Their rows are their gradients, and their `extra` is this lane's part of
// delta = gradient . output.
struct Queries {
  static constexpr int kSetAside = 0;
  Order order;
  Features grad;
  const float* delta;

  struct alignas(16) Column {
    TileRow row;
    float score, max_logit, inverse_total, delta;
    int edge;

    __device__ __forceinline__ Term term(float sum, float slope) const {
      return {line_logit(sum, slope) - max_logit, sum > 0, inverse_total, delta};
    }
    __device__ __forceinline__ Term on_branch(float rate) const {
      return {rate * score - max_logit, false, inverse_total, delta};
    }
  };

  static EGAT_FN const CSR& csr(const LineAttention& p) { return p.src; }
  static __device__ __forceinline__ float score(const LineAttention& p, int id, int vertex, int head) {
    return p.query_score.load<float>(row_of(p, edge_of(p, id)), head) + p.via_score.load<float>(vertex, head);
  }

  template <class T, int V>
  __device__ __forceinline__ Column column(const LineAttention& p, int id, int vertex, const Slice<V>& slice) const {
    const int edge = edge_of(p, id);
    return {slice.place.load(grad.row<T>(edge)),
            score(p, id, vertex, slice.head),
            p.softmax.load<float>(max_logit_row(edge), slice.head),
            1 / p.softmax.load<float>(total_row(edge), slice.head),
            slice.of(delta, edge),
            edge};
  }
};

// A running softmax: sums of rows and of `extra`, with weights that are relative to the largest logit so far.
struct SoftmaxState {
  TileRow row;
  float extra, max_logit;

  __device__ __forceinline__ void add(const Term& term, const TileRow& other) {
    if (term.logit > max_logit) {
      const float rescale = exp_negative(max_logit - term.logit);
      row.scale(rescale), extra *= rescale, max_logit = term.logit;
    }
    const float weight = term.factor * (term.logit == lowest<float>() ? 0.0f : exp_negative(term.logit - max_logit));
    row.add(other, weight), extra += weight * term.extra;
  }
};

// For each chunk of a hub's sorted columns, the sum over it and all before it on the low branch, and over it and all
// after it on the high branch. They are [slots, parts], and null if there are no hubs.
struct Carries {
  Hubs hubs;
  SoftmaxState *low, *high;
};

struct SortedHubs {
  Order keys, queries;
};

// See hub_sort.cu.
SortedHubs sort_hubs(const LineAttention&, const Context&);
// See hub_carries.cu. Which channels a lane holds depends on `vector`, so it must be the tile kernel's.
Carries carries_of(const LineAttention&, const Keys&, int vector, const Context&);
Carries carries_of(const LineAttention&, const Queries&, int vector, const Context&);

}  // namespace egat
