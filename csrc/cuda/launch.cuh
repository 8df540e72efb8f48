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
constexpr int kMaxTileThreads = 320;  // With more, a multiprocessor's registers would hold only one block.

// A change may alter the order of sums, and nothing else.
struct Tuning {
  int hub_degree = 512;    // A row of this many edges is a hub.
  int sum_chunk = 128;     // A hub's weighted sum is split into chunks of this many edges.
  int sweep_chunk = 32;    // In the line block, a hub's sorted edges are cut into chunks of this many.
  int tile_threads = 320;  // Each block of the line block has this many threads, and up to four take one edge.
  int sort_run = 64;       // The first sorting pass ranks this many edges by counting.
  int sort_fan = 16;       // Each later pass merges this many runs.
  int score_parts = 1024;  // An attention vector's gradient has at most this many partial sums.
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

}  // namespace egat
