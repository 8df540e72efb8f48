// The little of CUDA that csrc/cuda uses, for a plain C++ compiler. fibers.cpp runs the threads.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static  // blocks run one at a time

extern "C" __attribute__((visibility("default"))) int64_t harness_bytes, harness_launches, harness_device,
    harness_stream;

struct dim3 {
  unsigned x;
  dim3(unsigned x = 1) : x(x) {}
};
extern dim3 threadIdx, blockIdx, blockDim;

namespace harness {
void run_grid(unsigned blocks, unsigned threads, const std::function<void()>& kernel);
// Waits for the lanes in `mask`, then returns the value given by lane `source`, or with -1 every lane's lowest bit.
uint64_t exchange(unsigned mask, uint64_t value, int source);
extern int current_device;

template <class T>
T shuffle(unsigned mask, T value, int source) {
  uint64_t bits = 0;
  memcpy(&bits, &value, sizeof value);
  bits = exchange(mask, bits, source);
  memcpy(&value, &bits, sizeof value);
  return value;
}
template <class T>
T counted(const T& value) {
  return harness_bytes += sizeof(T), value;
}
inline int lane() { return threadIdx.x % 32; }
}  // namespace harness

struct alignas(8) uint2 {
  unsigned x, y;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};
template <class T>
void __stwb(T* to, T value) {
  *to = harness::counted(value);
}

void __syncthreads();
inline void __syncwarp(unsigned mask) { harness::exchange(mask, 0, -1); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
template <class T>
T __shfl_xor_sync(unsigned mask, T value, int bits) {
  return harness::shuffle(mask, value, harness::lane() ^ bits);
}

enum cudaError_t { cudaSuccess };
using cudaStream_t = struct Stream*;
struct cudaFuncAttributes {};
struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  cudaStream_t stream;
};

inline const char* cudaGetErrorString(cudaError_t) { return "no error"; }
inline cudaError_t cudaGetLastError() { return cudaSuccess; }
inline cudaError_t cudaGetDevice(int* device) { return *device = harness::current_device, cudaSuccess; }
inline cudaError_t cudaSetDevice(int device) { return harness::current_device = device, cudaSuccess; }
template <class Kernel>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes*, Kernel) {
  return cudaSuccess;
}

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               Arguments&&... arguments) {
  harness_device = harness::current_device;
  harness_stream = reinterpret_cast<intptr_t>(config->stream);
  harness::run_grid(config->gridDim.x, config->blockDim.x, [&] { kernel(arguments...); });
  return cudaSuccess;
}
