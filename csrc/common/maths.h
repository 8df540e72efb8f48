// Score maths for both devices. V is float or double, or on the CPU a vector of them with one head per lane.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#ifdef __CUDACC__
#define EGAT_FN __host__ __device__ __forceinline__
#else
#define EGAT_FN inline __attribute__((always_inline))
#endif

namespace egat {

template <class V, class = void>
struct LaneOf {
  using type = V;
};
template <class V>
struct LaneOf<V, std::void_t<decltype(std::declval<V>()[0])>> {
  using type = std::decay_t<decltype(std::declval<V>()[0])>;
};
template <class V>
using Lane = typename LaneOf<V>::type;

template <class To, class From>
EGAT_FN To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

template <class V, class T>
EGAT_FN V load_lanes(const T* from) {
  if constexpr (std::is_same_v<V, T>) {
    return *from;
  } else {
    typedef V Unaligned __attribute__((aligned(1)));
    return *reinterpret_cast<const Unaligned*>(from);
  }
}

template <class V, class T>
EGAT_FN void store_lanes(T* to, V value) {
  if constexpr (std::is_same_v<V, T>) {
    *to = value;
  } else {
    typedef V Unaligned __attribute__((aligned(1)));
    *reinterpret_cast<Unaligned*>(to) = value;
  }
}

template <class V, class Number>
EGAT_FN V splat(Number value) {
  return Lane<V>(value) - V{};
}

template <class V>
EGAT_FN V lowest() {
  return splat<V>(-INFINITY);
}

// Both keep `a` when `b` is NaN. A NaN score still reaches the result, through its own exponential.
template <class V>
EGAT_FN V larger(V a, V b) {
  return b > a ? b : a;
}
template <class V>
EGAT_FN V smaller(V a, V b) {
  return b < a ? b : a;
}

template <class V>
EGAT_FN V leaky_rate(V u, V slope) {
  return u > V{} ? splat<V>(1) : slope;
}
template <class V>
EGAT_FN V leaky(V u, V slope) {
  return u > V{} ? u : u * slope;
}

// exp(x) for an x that is negative or small. NaN stays NaN.
template <class V>
EGAT_FN V exp_negative(V x) {
  if constexpr (std::is_same_v<V, double>) {
    return exp(x);
  } else if constexpr (std::is_same_v<Lane<V>, double>) {
    for (unsigned lane = 0; lane < sizeof(V) / sizeof(double); ++lane) x[lane] = exp(x[lane]);
    return x;
  } else {
#ifdef __CUDA_ARCH__
    return __expf(x);
#else
    // x = n ln 2 + r. Adding 1.5 * 2^23 + 127 leaves 2^n's exponent in the low bits; ln 2 is split in two for accuracy.
    constexpr float kRounder = 12582912.0f + 127;
    using Bits = decltype((x < x) + 0);  // int32, or a vector of them
    const V shifted = x * 1.44269504f + kRounder;
    const V n = shifted - kRounder;
    const V r = x - n * 0.693359375f + n * 2.12194440e-4f;
    const V square = r * r;
    const V high = r * (1.0f / 120) + 1.0f / 24 + square * (r * (1.0f / 5040) + 1.0f / 720);
    const V series = 1.0f + (r + square * (r * (1.0f / 6) + 0.5f + square * high));
    const V power = bit_cast<V>((bit_cast<Bits>(shifted) & 255) << 23);
    return x < -87.0f ? V{} : series * power;
#endif
  }
}

// An unsigned integer that sorts as the number does. NaNs sort to the ends, and the two zeros are equal.
template <class Acc>
EGAT_FN auto sort_bits(Acc value) {
  using Bits = std::conditional_t<sizeof(Acc) == 4, uint32_t, uint64_t>;
  constexpr Bits sign = Bits(1) << (8 * sizeof(Acc) - 1);
  const Bits bits = bit_cast<Bits>(value + Acc(0));
  return bits ^ (bits & sign ? ~Bits(0) : sign);
}

// A team of one thread. CUDA's teams are a few lanes, or a whole block.
struct Solo {
  static constexpr int rank = 0, size = 1;
  template <class V>
  EGAT_FN V sum(V value) const {
    return value;
  }
  template <class V>
  EGAT_FN V max(V value) const {
    return value;
  }
  EGAT_FN void sync() const {}
};

}  // namespace egat
