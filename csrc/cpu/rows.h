// Finding and prefetching an operand's rows, where their type does not matter.
#pragma once

#include "common/params.h"

namespace egat {

inline int bytes_of(DType dtype) { return dtype == DType::f64 ? 8 : dtype == DType::f32 ? 4 : 2; }

class Rows {
  const char* data_;
  int64_t stride_, rows_;

 public:
  explicit Rows(const Features& of)
      : data_(static_cast<char*>(of.data)), stride_(of.stride * bytes_of(of.dtype)), rows_(of.rows) {}
  explicit Rows(const Scalars& of) : Rows(Features{of.data, of.rows, of.heads, of.heads, 1, of.dtype}) {}

  EGAT_FN const char* operator[](int64_t row) const { return data_ + row * stride_; }
  // Whether random accesses are worth prefetching.
  EGAT_FN bool outgrow_cache() const { return rows_ * stride_ > 1 << 18; }
};

inline void prefetch_rows(const Scalars& operand, const int32_t* arcs, int count) {
  if (const Rows all(operand); all.outgrow_cache())
    for (int i = 0; i < count; ++i) __builtin_prefetch(all[arcs[i]]);
}

}  // namespace egat
