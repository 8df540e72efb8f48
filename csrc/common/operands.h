// How kernels see tensors. An absent or empty operand has a null pointer.
#pragma once

#include <cstdint>

#include "maths.h"

namespace egat {

enum class DType { f32, f64, bf16, f16 };

EGAT_FN constexpr DType acc_dtype(DType dtype) { return dtype == DType::f64 ? DType::f64 : DType::f32; }
EGAT_FN constexpr int bytes_of(DType dtype) { return dtype == DType::f64 ? 8 : dtype == DType::f32 ? 4 : 2; }

// [rows, heads, width]. Only the row stride is free.
struct Features {
  void* data;
  int64_t rows, stride;
  int heads, width;
  DType dtype;

  EGAT_FN explicit operator bool() const { return data != nullptr; }
  EGAT_FN int64_t row_size() const { return int64_t(heads) * width; }
  template <class T>
  EGAT_FN T* row(int64_t r) const {
    return static_cast<T*>(data) + r * stride;
  }
};

// [rows, heads] in the accumulation type. Only the row stride is free.
struct Scalars {
  void* data;
  int64_t rows, stride;

  EGAT_FN explicit operator bool() const { return data != nullptr; }
  template <class Acc>
  EGAT_FN Acc* at(int64_t row, int head) const {
    return static_cast<Acc*>(data) + row * stride + head;
  }
  // V is a number, or a vector that spans neighbouring heads.
  template <class V>
  EGAT_FN V load(int64_t row, int head) const {
    return load_lanes<V>(at<Lane<V>>(row, head));
  }
  template <class V>
  EGAT_FN V load_or_zero(int64_t row, int head) const {
    return data ? load<V>(row, head) : V{};
  }
  template <class V>
  EGAT_FN void store(int64_t row, int head, V value) const {
    store_lanes(at<Lane<V>>(row, head), value);
  }
};

// Maps an edge to a row of some operand. If it is absent, the edge's number is the row.
struct Index {
  int32_t* data;
  EGAT_FN int operator()(int edge) const { return data ? data[edge] : edge; }
};

struct Range {
  int begin, end;
  EGAT_FN int size() const { return end - begin; }
};

// See egat_kernels/backends/csr.py.
struct CSR {
  Index index;
  int32_t *rowptr, *perm;
  int num_rows, nnz, max_degree;

  EGAT_FN explicit operator bool() const { return rowptr != nullptr; }
  // A row's positions in `perm`.
  EGAT_FN Range row(int r) const { return {rowptr[r], rowptr[r + 1]}; }
  EGAT_FN int row_at(int position) const { return index.data[perm[position]]; }
  // The positions from here on hold an undirected graph's reversed loops, which are in no row.
  EGAT_FN int used() const { return rowptr[num_rows]; }
};

}  // namespace egat
