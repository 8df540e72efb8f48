// Fills the parameter structs from Python's records, field by field.
#pragma once

#include "common/params.h"
#include "tensor.h"
#ifndef EGAT_CUDA
#include "cpu/cpu_only.h"
#endif

namespace egat {

inline pybind11::object attribute(pybind11::handle object, pybind11::handle name) { return object.attr(name); }
#define ATTR(object, name)                                                  \
  attribute(object, [] {                                                    \
    static const pybind11::handle text = PyUnicode_InternFromString(#name); \
    return text;                                                            \
  }())
#define READ(name) read(ATTR(from, name), to.name)

struct RecordReader {
  using Object = pybind11::handle;
  int heads;  // Feature matrices are cut into this many.

  template <class T, std::enable_if_t<std::is_arithmetic_v<T> || std::is_enum_v<T>, int> = 0>
  void read(Object from, T& to) {
    to = static_cast<T>(from.cast<std::conditional_t<std::is_enum_v<T>, int, T>>());
  }

  template <class T>
  void read(Object from, Few<T>& to) {
    for (const Object item : from) {
      if (to.size == to.kCapacity) throw pybind11::value_error("a pass was given too long a list");
      read(item, to.items[to.size++]);
    }
  }

  void read(Object from, Index& to) { to.data = from.is_none() ? nullptr : TensorView(from).data<int32_t>(); }

  // A matrix, or attention vectors [K, heads, width]. A tensor of one row may have any stride.
  void read(Object from, Features& to) {
    if (from.is_none()) return;
    const TensorView tensor(from);
    const int64_t rows = tensor.size(0), width = tensor.dims() == 3 ? tensor.size(2) : tensor.size(1) / heads;
    to = {tensor.data(), rows, rows > 1 ? tensor.stride(0) : heads * width, heads, int(width), tensor.dtype()};
  }

  // A matrix, or a contiguous tensor whose leading dimensions count as rows.
  void read(Object from, Scalars& to) {
    if (from.is_none()) return;
    const TensorView tensor(from);
    const int last = tensor.dims() - 1;
    to = {tensor.data(), tensor.leading(last), last == 1 && tensor.size(0) > 1 ? tensor.stride(0) : tensor.size(last)};
  }

  void read(Object from, CSR& to) {
    if (from.is_none()) return;
    const TensorView rowptr(ATTR(from, rowptr)), perm(ATTR(from, perm));
    to = {{}, rowptr.data<int32_t>(), perm.data<int32_t>(), int(rowptr.size(0)) - 1, int(perm.size(0)), INT32_MAX};
    READ(index);
#ifdef EGAT_CUDA  // The CPU can look for itself.
    READ(max_degree);
#endif
  }

  void read(Object from, RawIndex& to) {
    const TensorView tensor(from);
    to = {tensor.data(), int(tensor.size(0)), int(tensor.size(1)), tensor.bits() == 64};
  }

  void read(Object from, Projection& to) { READ(features), READ(att), READ(scores); }

  void read(Object from, ProjectionGrad& to) {
    READ(features), READ(att), READ(grad_scores), READ(grad_features), READ(grad_att), READ(accumulate);
  }

  void read(Object from, NodeAttention& to) {
    READ(heads), heads = to.heads;
    READ(score), READ(src), READ(dst), READ(edge_rows), READ(num_loops), READ(loop_rule), READ(loop_fill), READ(slope);
    READ(normalize_by_src), READ(value), READ(key), READ(query), READ(edge_key), READ(edge_value), READ(att), READ(out);
    READ(src_score), READ(dst_score), READ(edge_score), READ(scale), READ(weight), READ(scaled_weight),
        READ(edge_weight);
  }

  void read(Object from, NodeAttentionGrad& to) {
    READ(forward), READ(grad_out), READ(grad_value), READ(grad_key), READ(grad_query), READ(grad_edge_key);
    READ(grad_edge_value), READ(grad_att), READ(grad_weight), READ(grad_edge_weight), READ(grad_scaled_weight);
    READ(grad_src_score), READ(grad_dst_score), READ(grad_edge_score);
  }

  void read(Object from, LineAttention& to) {
    READ(heads), heads = to.heads;
    READ(src), READ(dst), READ(edge_rows), READ(slope), READ(mean_via), READ(value), READ(out), READ(pooled);
    READ(query_score), READ(key_score), READ(via_score), READ(pool_weight), READ(softmax), READ(order);
    to.num_edges = to.softmax.rows / 3;
  }

  void read(Object from, LineAttentionGrad& to) {
    READ(forward), READ(grad_out), READ(grad_pooled), READ(grad_value);
    READ(grad_query_score), READ(grad_key_score), READ(grad_via_score), READ(grad_pool_weight);
  }

  void read(Object from, Aggregate& to) {
    read(ATTR(from, heads), heads);
    READ(src), READ(dst), READ(num_loops), READ(reduce), READ(x), READ(weight), READ(edge_term), READ(maxima),
        READ(out);
  }

  void read(Object from, AggregateGrad& to) {
    READ(forward), READ(grad_out), READ(grad_x), READ(grad_weight), READ(grad_edge_term);
  }

  void read(Object from, Activate& to) { READ(kind), READ(x), READ(out), READ(seed), READ(threshold), READ(scale); }

  void read(Object from, ActivateGrad& to) { READ(forward), READ(grad_out), READ(grad_x); }

  void read(Object from, Plan& to) { READ(index), READ(undirected), READ(csrs), READ(num_loops), READ(sorted_row); }

#ifdef EGAT_CUDA
  void read(Object from, PlanSort& to) {
    READ(plan), READ(keys), READ(stats);
    to.blocks = TensorView(ATTR(from, stats)).size(0);
    if (const auto order = ATTR(from, order); !order.is_none()) to.order = TensorView(order).data<int64_t>();
  }
#else
  void read(Object from, PlanPairs& to) {
    READ(dst), READ(relation), READ(edges_by_pair), READ(pairs_by_dst), READ(offsets);
  }

  void read(Object from, DegreeWeights& to) {
    READ(src), READ(dst), READ(add_self_loops), READ(has_loops), READ(symmetric), READ(out);
  }

  void read(Object from, UnsortedGcn& to) {
    READ(edge_index), READ(x), READ(bias), READ(out), READ(add_self_loops), READ(reversed), READ(transposed);
  }
#endif
};

template <class Params>
Params read_record(pybind11::handle record, int heads = 1) {
  Params params{};
  RecordReader{heads}.read(record, params);
  return params;
}

}  // namespace egat
