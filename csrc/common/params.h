// The kernels' arguments. Each struct mirrors the record of the same name in egat_kernels/backends/primitives.py,
// which says what it computes. An absent operand is a null pointer.
#pragma once

#include <cstdint>
#include <cstring>

#include "maths.h"

namespace egat {

enum class DType { f32, f64, bf16, f16 };
enum class LoopRule { missing, replace, add };
enum class LoopFill { zeros, mean, given };
enum class SweepMode { mass, forward, probe, transposed };

// [rows, heads, width]; only the row stride is free.
struct Features {
  void* data;
  int64_t rows, stride;
  int heads, width;
  DType dtype;

  EGAT_FN explicit operator bool() const { return data != nullptr; }
  template <class T>
  EGAT_FN T* row(int64_t r) const { return static_cast<T*>(data) + r * stride; }
};

// [..., rows, heads], contiguous, in the accumulation type. Leading dimensions count as further rows.
struct Scalars {
  void* data;
  int64_t rows;
  int heads;
  DType dtype;

  EGAT_FN explicit operator bool() const { return data != nullptr; }
  template <class Real>
  EGAT_FN Real* at(int64_t row, int head) const { return static_cast<Real*>(data) + row * heads + head; }
  // V is a number, or a vector that spans neighbouring heads.
  template <class V>
  EGAT_FN V load(int64_t row, int head) const { return load_lanes<V>(at<Lane<V>>(row, head)); }
  template <class V>
  EGAT_FN V load_or_zero(int64_t row, int head) const { return data ? load<V>(row, head) : V{}; }
  template <class V>
  EGAT_FN void store(int64_t row, int head, V value) const { store_lanes(at<Lane<V>>(row, head), value); }
};

// Maps an arc to a row of some operand. Absent, the arc is its own row.
struct Index {
  int32_t* data;
  EGAT_FN int operator()(int arc) const { return data ? data[arc] : arc; }
};

// Arcs grouped by `key`: group r is arc[ptr[r]] to arc[ptr[r + 1] - 1].
struct Groups {
  int32_t *key, *ptr, *arc;
  int count, arcs, longest;
};

struct HeadDots {
  Features x, att;
  Scalars out;
};

struct HeadDotsBackward {
  Features x, att, grad_x, grad_att;
  Scalars grad;
  bool accumulate;
};

struct Gather {
  Groups rows;
  int loops;
  Features x, y, z, att, out;
  Index index, z_index;
  Scalars weight, dots;
  bool accumulate, gated;
  double slope;
};

struct Logits {
  Groups rows;
  Index neighbour, arc_index;
  Scalars row_score, neighbour_score, arc_score;
  int loops;
  LoopRule rule;
  LoopFill fill;
  double slope;
};

struct Softmax {
  Logits logits;
  Scalars weight, edge_weight;
};

struct SoftmaxBackward {
  Logits logits;
  Scalars weight, grad_weight, grad_edge_weight, grad_logit, grad_row_score, grad_arc_score;
};

// The line graph's index space. Item i < arcs is arc i as a key; item arcs + i is arc i as a query.
struct Line {
  Groups src, dst;
  Index feature;
  int edges;
  double slope;

  EGAT_FN int arcs() const { return dst.arcs; }
  EGAT_FN int64_t items() const { return 2 * int64_t(dst.arcs); }
  EGAT_FN int sides() const { return dst.arcs > edges ? 2 : 1; }
  EGAT_FN int arc_of(int item) const { return item - (arcs() & -(item >= arcs())); }
  EGAT_FN int edge_of(int arc) const { return arc - (edges & -(arc >= edges)); }
  EGAT_FN int vertex_of(int item) const { return item < arcs() ? dst.key[item] : src.key[item - arcs()]; }
  // Where a vertex's items start in a head's order.
  EGAT_FN int start(int vertex) const { return dst.ptr[vertex] + src.ptr[vertex]; }
  EGAT_FN int longest() const { return dst.longest + src.longest; }
};

struct TopKeys {
  Line line;
  Scalars key_score, top;
};

struct LineFactors {
  Line line;
  Scalars query_score, key_score, via_score, top, position, factor, peak, own, own_rate;
};

struct LineSort {
  Line line;
  Scalars position;
  Index order;
};

struct LineMerge {
  Line line;
  Scalars query_score, key_score, via_score, peak, own, factor, mass, own_rate, keep, self_rate;
  bool mean_via;
};

struct LineMergeBackward {
  Line line;
  Scalars probe, self_dot, mass, own_rate, keep, self_rate, delta, grad_query, grad_key, grad_via_src, grad_via_dst;
};

struct Sweep {
  Line line;
  SweepMode mode;
  Index order;
  Features values, grad, out;
  Scalars factor, keep, delta, pair, self_dot, grad_key;
  int side;
  bool accumulate;
};

// Long groups are split on a fixed grid of `tile` positions. The tiles [first, last) lie wholly inside the group and
// are summed separately; the group's owner takes the positions before `head_end` and from `tail_begin` on.
struct Split {
  int first, last, head_end, tail_begin;

  EGAT_FN explicit Split(int end) : first(0), last(0), head_end(end), tail_begin(end) {}  // no tiles
  EGAT_FN Split(int begin, int end, int tile) : first((begin + tile - 1) / tile), last(end / tile) {
    const bool tiled = first < last;
    head_end = tiled ? first * tile : end;
    tail_begin = tiled ? last * tile : end;
  }
};

// The group that holds the whole of a tile, or -1.
EGAT_FN int tile_owner(const Groups& groups, int index, int tile) {
  const int begin = index * tile;
  if (begin + tile > groups.ptr[groups.count]) return -1;
  const int group = groups.key[groups.arc[begin]];
  return begin + tile <= groups.ptr[group + 1] ? group : -1;
}

}  // namespace egat
