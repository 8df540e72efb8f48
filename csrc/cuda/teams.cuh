// The groups of threads that share a piece of work.
#pragma once

#include "launch.cuh"

namespace egat {

// `size` neighbouring lanes of a warp, a power of two, that work together. Teams of one warp may diverge.
struct Lanes {
  int size, rank;
  unsigned mask;

  __device__ __forceinline__ explicit Lanes(int size)
      : size(size),
        rank(threadIdx.x & (size - 1)),
        mask(kWholeWarp >> (kWarp - size) << (threadIdx.x % kWarp - rank)) {}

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
  // What a lane stored before this, the others can load after it.
  __device__ __forceinline__ void sync() const { __syncwarp(mask); }
};

struct WholeBlock {
  static constexpr int size = 256;
  int rank;

  // Every thread combines the warps' results in the same order, so all get the same bits.
  template <class V, class Combine>
  __device__ __forceinline__ V across_warps(V value, Combine combine) const {
    __shared__ V results[size / kWarp];
    __syncthreads();  // The previous reduction has been read.
    if (rank % kWarp == 0) results[rank / kWarp] = value;
    __syncthreads();
    value = results[0];
#pragma unroll
    for (int warp = 1; warp < size / kWarp; ++warp) value = combine(value, results[warp]);
    return value;
  }
  template <class V>
  __device__ __forceinline__ V sum(V value) const {
    return across_warps(Lanes(kWarp).sum(value), [](V a, V b) { return a + b; });
  }
  __device__ __forceinline__ float max(float value) const {
    return across_warps(Lanes(kWarp).max(value), [](float a, float b) { return larger(a, b); });
  }
  __device__ __forceinline__ void sync() const { __syncthreads(); }
};

}  // namespace egat
