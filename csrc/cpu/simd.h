// Vectors and storage types. This directory is compiled once per instruction set, so kVectorBytes is a constant.
#pragma once

#if defined(__AVX2__)
#include <immintrin.h>
#endif

#include "common/backend.h"

#define EGAT_UNROLL _Pragma("GCC unroll 16")
#define EGAT_INLINE __attribute__((always_inline))

namespace egat {

constexpr int kVectorBytes = EGAT_VECTOR_BYTES;

enum class BFloat16 : uint16_t {};
enum class Float16 : uint16_t {};

template <class T>
using Acc = std::conditional_t<std::is_same_v<T, double>, double, float>;

template <class T, int L>
struct VectorOf {
  typedef T type __attribute__((vector_size(L * sizeof(T))));
};
template <class T, int L>
using Vector = typename VectorOf<T, L>::type;

template <class Fn>
void with_dtype(DType dtype, Fn&& fn) {
  switch (dtype) {
    case DType::f32: return fn(Tag<float>{});
    case DType::f64: return fn(Tag<double>{});
    case DType::bf16: return fn(Tag<BFloat16>{});
    case DType::f16: return fn(Tag<Float16>{});
  }
}

template <class Fn>
void with_acc(DType dtype, Fn&& fn) {
  dtype == DType::f64 ? fn(Tag<double>{}) : fn(Tag<float>{});
}

// Calls fn(Tag<V>, head) with the widest V of accumulation numbers that fits, until every head is covered.
template <class Fn>
void each_head_vector(DType dtype, int heads, Fn&& fn) {
  int head = 0;
  if (dtype == DType::f64)
    for (; head < heads; ++head) fn(Tag<double>{}, head);
  if constexpr (kVectorBytes >= 32)
    for (; head + 8 <= heads; head += 8) fn(Tag<Vector<float, 8>>{}, head);
  for (; head + 4 <= heads; head += 4) fn(Tag<Vector<float, 4>>{}, head);
  for (; head < heads; ++head) fn(Tag<float>{}, head);
}

// The number if `mask` is -1, and zero if it is 0, even where the number is NaN.
template <class A>
EGAT_FN A masked(A number, int mask) {
  return bit_cast<A>(bit_cast<std::conditional_t<sizeof(A) == 4, int32_t, int64_t>>(number) & mask);
}

template <int L, class T>
EGAT_FN Vector<uint32_t, L> load_halves(const T* from) {
  const auto halves = load_lanes<Vector<uint16_t, L>>(reinterpret_cast<const uint16_t*>(from));
#if defined(__AVX2__)
  if constexpr (L == 8) return bit_cast<Vector<uint32_t, L>>(_mm256_cvtepu16_epi32(bit_cast<__m128i>(halves)));
#endif
  return __builtin_convertvector(halves, Vector<uint32_t, L>);
}

template <int L, class T>
EGAT_FN Vector<Acc<T>, L> load(const T* from) {
  using V = Vector<Acc<T>, L>;
  using Bits = Vector<uint32_t, L>;
  if constexpr (std::is_same_v<T, BFloat16>) {
    return bit_cast<V>(load_halves<L>(from) << 16);
  } else if constexpr (std::is_same_v<T, Float16>) {
#if defined(__AVX2__)
    if constexpr (L == 8) return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
#endif
#if defined(__AVX512F__)
    if constexpr (L == 16)
      return _mm512_maskz_cvtph_ps(0xffff, _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)));
#endif
    const Bits bits = load_halves<L>(from), magnitude = (bits & 0x7fff) << 13;
    const Bits finite = bit_cast<Bits>(bit_cast<V>(magnitude) * 0x1p112f);
    return bit_cast<V>((magnitude >= 0x0f800000 ? magnitude | 0x7f800000 : finite) | (bits & 0x8000) << 16);
  } else {
    return load_lanes<V>(from);
  }
}

// Rounds to nearest, ties to even.
template <int L, class T>
EGAT_FN void store(T* to, Vector<Acc<T>, L> value) {
  if constexpr (sizeof(T) > 2) {
    store_lanes(to, value);
  } else {
    using Bits = Vector<uint32_t, L>;
    const Bits bits = bit_cast<Bits>(value);
    Bits halves;
    if constexpr (std::is_same_v<T, BFloat16>) {
      halves = value != value ? Bits{} + 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    } else {
#if defined(__AVX2__)
      if constexpr (L == 8) return _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm256_cvtps_ph(value, 0));
#endif
#if defined(__AVX512F__)
      if constexpr (L == 16)
        return _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), _mm512_maskz_cvtps_ph(0xffff, value, 0));
#endif
      const Bits magnitude = bits & 0x7fffffff;
      const Bits subnormal = bit_cast<Bits>(bit_cast<Vector<float, L>>(magnitude) + 0.5f) - 0x3f000000;
      const Bits normal = (magnitude - 0x38000000 + 0xfff + (magnitude >> 13 & 1)) >> 13;
      const Bits beyond = value != value ? Bits{} + 0x7e00 : Bits{} + 0x7c00;
      halves = (magnitude >= 0x47800000 ? beyond : magnitude < 0x38800000 ? subnormal : normal) | (bits >> 16 & 0x8000);
    }
    store_lanes(reinterpret_cast<uint16_t*>(to), __builtin_convertvector(halves, Vector<uint16_t, L>));
  }
}

// Adds halves until `Lanes` lanes are left.
template <int Lanes, class V>
EGAT_FN Vector<Lane<V>, Lanes> fold(V value) {
  constexpr int L = sizeof(V) / sizeof(Lane<V>);
  if constexpr (L == Lanes) {
    return value;
  } else {
    Vector<Lane<V>, L / 2> halves[2];
    memcpy(halves, &value, sizeof value);
    return fold<Lanes>(halves[0] + halves[1]);
  }
}

template <class V>
EGAT_FN Lane<V> sum_lanes(V value) {
  constexpr int L = sizeof(V) / sizeof(Lane<V>);
  if constexpr (L == 1) {
    return value[0];
  } else if constexpr (L == 2) {
    return value[0] + value[1];
  } else {
    const auto four = fold<4>(value), two = four + decltype(four){four[2], four[3], four[2], four[3]};
    return two[0] + two[1];
  }
}

// In every four lanes: those of `a` and `b` that Pattern's four digits name, with 0 to 3 for a's and 4 to 7 for b's.
template <int Pattern, class V, size_t... I>
EGAT_FN V mix(V a, V b, std::index_sequence<I...>) {
  return V{((Pattern >> (12 - I % 4 * 4) & 4) ? b : a)[I / 4 * 4 + (Pattern >> (12 - I % 4 * 4) & 3)]...};
}

// The sum of each vector's lanes. Four vectors are transposed as they are summed, which shares the shuffles.
template <class V, int Count>
EGAT_FN Vector<Lane<V>, Count> sum_each(const V (&parts)[Count]) {
  constexpr int L = sizeof(V) / sizeof(Lane<V>);
  Vector<Lane<V>, Count> sums{};
  if constexpr (Count == 4 && L >= 4) {
    constexpr std::make_index_sequence<L> lanes;
    const V first = mix<0x0415>(parts[0], parts[1], lanes) + mix<0x2637>(parts[0], parts[1], lanes);
    const V second = mix<0x0415>(parts[2], parts[3], lanes) + mix<0x2637>(parts[2], parts[3], lanes);
    return fold<4>(mix<0x0145>(first, second, lanes) + mix<0x2367>(first, second, lanes));
  } else {
    EGAT_UNROLL for (int i = 0; i < Count; ++i) sums[i] = sum_lanes(parts[i]);
    return sums;
  }
}

}  // namespace egat
