// How a team of lanes covers one head of a row. Each lane holds N channels as floats, and moves them in vectors of V.
// Neighbouring lanes move neighbouring vectors. A head that is wider than the team's reach is taken in panels.
#pragma once

#include <initializer_list>

#include "teams.cuh"

namespace egat {

// V neighbouring channels, as they lie in memory.
template <class T, int V>
struct alignas(sizeof(T) * V > 16 ? 16 : sizeof(T) * V) Pack {
  T channel[V];

  static __device__ __forceinline__ Pack load(const T* from) { return *reinterpret_cast<const Pack*>(from); }
  static __device__ __forceinline__ void store(T* to, const float* values) {
    Pack pack;
#pragma unroll
    for (int i = 0; i < V; ++i) pack.channel[i] = T(values[i]);
    // Written as a struct, the compiler stores some packs a channel at a time.
    using Narrow = std::conditional_t<sizeof(Pack) == 2, unsigned short, unsigned>;
    using Word = std::conditional_t<sizeof(Pack) <= 4, Narrow, std::conditional_t<sizeof(Pack) == 8, uint2, uint4>>;
    Word words[sizeof(Pack) / sizeof(Word)];
    memcpy(words, &pack, sizeof pack);
#pragma unroll
    for (unsigned i = 0; i < sizeof(Pack) / sizeof(Word); ++i) __stwb(reinterpret_cast<Word*>(to) + i, words[i]);
  }
};

// One lane's channels. Those beyond the head's width are zero.
template <int N>
struct Fragment {
  float channel[N];

  __device__ __forceinline__ void add(const Fragment& other, float weight) {
#pragma unroll
    for (int i = 0; i < N; ++i) channel[i] = fmaf(other.channel[i], weight, channel[i]);
  }
  __device__ __forceinline__ void scale(float factor) {
#pragma unroll
    for (int i = 0; i < N; ++i) channel[i] *= factor;
  }
  // This lane's part of the dot product. Exchanging the operands gives the same bits.
  __device__ __forceinline__ float dot(const Fragment& other) const {
    float sums[2] = {};
#pragma unroll
    for (int i = 0; i < N; ++i) sums[i % 2] = fmaf(channel[i], other.channel[i], sums[i % 2]);
    return sums[0] + sums[1];
  }
};

// The size of a team whose lanes hold `per_lane` channels each, and the number of panels in a head.
struct Layout {
  int width, lanes, panels;

  Layout(int width, int per_lane, int max_lanes) : width(width), lanes(1) {
    while (lanes < max_lanes && lanes * per_lane < width) lanes *= 2;
    panels = ceil_div(width, lanes * per_lane);
  }
};

// Where one lane's channels of one panel lie in a row.
template <int N, int V>
struct Place {
  int offset, step, count;  // It has `count` vectors, `step` channels apart.

  __device__ __forceinline__ Place(const Layout& layout, int head, int panel, int rank) : step(layout.lanes * V) {
    const int first = panel * layout.lanes * N + rank * V;
    offset = head * layout.width + first, count = (layout.width - first + step - 1) >> (__ffs(step) - 1);
  }

  // It gives zeros unless `wanted`.
  template <class T>
  __device__ __forceinline__ Fragment<N> load(const T* row, bool wanted = true) const {
    Fragment<N> fragment;
    row += offset;
#pragma unroll
    for (int j = 0; j < N / V; ++j, row += step) {
      const auto pack = wanted && j < count ? Pack<T, V>::load(row) : Pack<T, V>{};
#pragma unroll
      for (int i = 0; i < V; ++i) fragment.channel[j * V + i] = float(pack.channel[i]);
    }
    return fragment;
  }

  template <class T>
  __device__ __forceinline__ void store(T* row, const Fragment<N>& fragment) const {
    row += offset;
#pragma unroll
    for (int j = 0; j < N / V; ++j, row += step)
      if (j < count) Pack<T, V>::store(row, fragment.channel + j * V);
  }
};

// Whether every head of every operand starts on a whole Pack of `vector` channels.
inline bool is_aligned(std::initializer_list<Features> operands, int vector) {
  return std::all_of(operands.begin(), operands.end(), [&](const Features& operand) {
    const int bytes = std::min(16, vector * bytes_of(operand.dtype));
    return reinterpret_cast<uintptr_t>(operand.data) % bytes == 0 && operand.stride % vector == 0 &&
           operand.width % vector == 0;
  });
}

// The widest vector, in channels of the first operand's type, that all operands allow.
inline int widest_vector(std::initializer_list<Features> operands) {
  const int widest = 16 / bytes_of(operands.begin()->dtype);
  return is_aligned(operands, widest) ? widest : is_aligned(operands, 2) ? 2 : 1;
}

// Calls fn(Tag<T>, integral_constant<V>).
template <class Fn>
void with_vector(DType dtype, int vector, Fn&& fn) {
  with_dtype(dtype, [&](auto type) {
    if (vector == 1) fn(type, std::integral_constant<int, 1>{});
    else if (vector == 2) fn(type, std::integral_constant<int, 2>{});
    else fn(type, std::integral_constant<int, 16 / sizeof(typename decltype(type)::type)>{});
  });
}

template <class Fn>
void with_vector(std::initializer_list<Features> operands, Fn&& fn) {
  with_vector(operands.begin()->dtype, widest_vector(operands), fn);
}

// Inside such a function, this names an instance of a kernel template that starts with <class T, int V>.
#define EGAT_INSTANCE(kernel, ...) kernel<typename decltype(type)::type, decltype(vector)::value, ##__VA_ARGS__>

}  // namespace egat
