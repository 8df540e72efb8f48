// What a native back end implements: one `run` per primitive.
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
  T* scratch(size_t count) const { return count ? static_cast<T*>(allocate(count * sizeof(T))) : nullptr; }
};

#define EGAT_PRIMITIVES(X)                                                                     \
  X(HeadDots) X(HeadDotsBackward) X(Gather) X(Softmax) X(SoftmaxBackward) X(TopKeys) X(LineFactors) \
  X(LineSort) X(LineMerge) X(LineMergeBackward) X(Sweep)

#define EGAT_DECLARE(Call) void run(const Call&, const Context&);
EGAT_PRIMITIVES(EGAT_DECLARE)

// CUDA only: why the kernels cannot run on a device (empty if they can), and a tuning parameter by name.
std::string obstacle(int device);
int tune(const std::string& name, int value);

template <class T>
struct Tag {
  using type = T;
};

template <class Int>
EGAT_FN constexpr Int ceil_div(Int a, int b) { return (a + b - 1) / b; }

}  // namespace egat
