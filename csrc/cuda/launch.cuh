// Launching. Nothing here or in any launcher waits for the device, so every call can be captured in a CUDA graph.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <algorithm>
#include <stdexcept>

#include "common/backend.h"

namespace egat {

constexpr int kWarp = 32;
constexpr unsigned kWholeWarp = 0xffffffffu;

// All are powers of two. A change may alter the order of sums, and nothing else.
struct Tuning {
  int gather_tile = 32;   // fewest arcs in a tile of a long group
  int group_lanes = 4;    // threads for one head of a short group's scores
  int long_group = 64;    // arcs from which a group's scores get a block per head
  int sort_run = 64;      // items ranked by counting in the first sorting pass
  int sort_fan = 16;      // runs merged in each later pass
  int dots_parts = 2048;  // most partial sums of an attention vector's gradient
};
extern Tuning tuning;

inline void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(std::string("CUDA error: ") + cudaGetErrorString(status));
}

class OnDevice {
  int previous_, device_;

 public:
  explicit OnDevice(int device) : device_(device) {
    check(cudaGetDevice(&previous_));
    if (previous_ != device_) check(cudaSetDevice(device_));
  }
  ~OnDevice() {
    if (previous_ != device_) cudaSetDevice(previous_);
  }
};

// Starts at least `threads` threads in blocks of `block`.
template <class... Parameters, class... Arguments>
void launch(const Context& context, int64_t threads, int block, void (*kernel)(Parameters...), Arguments... arguments) {
  if (threads == 0) return;
  const int64_t blocks = ceil_div(threads, block);
  if (blocks > INT32_MAX) throw std::length_error("the input needs more CUDA blocks than a launch can have");
  const OnDevice guard(context.device);
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(unsigned(blocks));
  config.blockDim = dim3(block);
  config.stream = static_cast<cudaStream_t>(context.stream);
  check(cudaLaunchKernelEx(&config, kernel, arguments...));
}

template <class Fn>
void with_dtype(DType dtype, Fn&& fn) {
  switch (dtype) {
    case DType::f32: return fn(Tag<float>{});
    case DType::bf16: return fn(Tag<__nv_bfloat16>{});
    case DType::f16: return fn(Tag<__half>{});
    case DType::f64: throw std::invalid_argument("the CUDA kernels have no float64");
  }
}

__device__ __forceinline__ int64_t thread_index() { return int64_t(blockIdx.x) * blockDim.x + threadIdx.x; }

// An index as (index / size, index % size). Almost every index fits in 32 bits, where division is far cheaper.
struct Quotient {
  int64_t whole;
  int rest;

  __device__ __forceinline__ Quotient(int64_t index, int size)
      : whole(index >> 32 ? index / size : unsigned(index) / unsigned(size)), rest(int(index - whole * size)) {}
};

// `size` neighbouring lanes of a warp, a power of two, that work together. Teams of one warp may diverge.
struct Lanes {
  int size, rank;
  unsigned mask;

  __device__ __forceinline__ explicit Lanes(int size)
      : size(size), rank(threadIdx.x & (size - 1)), mask(kWholeWarp >> (kWarp - size) << (threadIdx.x % kWarp - rank)) {}

  // This team's number, when `thread` is this thread's.
  __device__ __forceinline__ int64_t number(int64_t thread) const { return thread >> (__ffs(size) - 1); }

  template <class V>
  __device__ __forceinline__ V sum(V value) const {
    for (int step = size / 2; step > 0; step /= 2) value += __shfl_xor_sync(mask, value, step);
    return value;
  }
  __device__ __forceinline__ float max(float value) const {
    for (int step = size / 2; step > 0; step /= 2) value = larger(value, __shfl_xor_sync(mask, value, step));
    return value;
  }
};

}  // namespace egat
