// What a native back end implements. csrc/cpu and csrc/cuda each define these, in files of the same names.
#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include "params.h"

namespace egat {

struct Context {
  int threads;   // CPU
  int device;    // CUDA
  void* stream;  // CUDA
  std::function<void*(size_t)> allocate;

  // Memory on the call's device, from PyTorch's allocator, that lasts until the call's work is done.
  template <class T>
  T* scratch(size_t count) const {
    return count ? static_cast<T*>(allocate(count * sizeof(T))) : nullptr;
  }

  // Scratch with the heads, width and dtype of `model`.
  Features features(int64_t rows, const Features& model) const {
    const int64_t size = model.row_size();
    return {scratch<char>(rows * size * bytes_of(model.dtype)), rows, size, model.heads, model.width, model.dtype};
  }
  // Scratch with a number for each head of `model`.
  Scalars scalars(int64_t rows, const Features& model) const {
    return {scratch<char>(rows * model.heads * bytes_of(acc_dtype(model.dtype))), rows, model.heads};
  }
};

void node_attention_forward(const NodeAttention&, const Context&);
void node_attention_backward(const NodeAttentionGrad&, const Context&);
void line_attention_forward(const LineAttention&, const Context&);
void line_attention_backward(const LineAttentionGrad&, const Context&);
void aggregate_forward(const Aggregate&, const Context&);
void aggregate_backward(const AggregateGrad&, const Context&);
void activate_forward(const Activate&, const Context&);
void activate_backward(const ActivateGrad&, const Context&);

// An attention pass starts or ends with these.
void scores_forward(const Few<Projection>&, const Context&);
void scores_backward(const Few<ProjectionGrad>&, const Context&);

// Only CUDA has the rest: the two launches of a plan, why the kernels cannot run on a device (empty if they can), and
// a way to set a tuning value, which returns the one before.
void plan_keys(const PlanSort&, const Context&);
void plan_rows(const PlanSort&, const Context&);
std::string why_unavailable(int device);
int tune(const std::string& name, int value);

template <class T>
struct Tag {
  using type = T;
};

template <class Int>
EGAT_FN constexpr Int ceil_div(Int a, int b) {
  return (a + b - 1) / b;
}

template <class Fn>
void with_index(const RawIndex& index, Fn&& fn) {
  index.is_int64 ? fn(static_cast<const int64_t*>(index.data)) : fn(static_cast<const int32_t*>(index.data));
}

}  // namespace egat
