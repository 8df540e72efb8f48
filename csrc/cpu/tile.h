// A head's channels, held in registers. Any width works without masked or scalar tails: the last vector steps back
// to end where the channels end, so it repeats a few lanes of the one before.
#pragma once

#include <algorithm>
#include <vector>

#include "parallel.h"
#include "simd.h"

namespace egat {

// The channels [offset, offset + width) of a head, covered by `vectors` vectors of `lanes` lanes.
struct Panel {
  int offset, width, lanes, vectors, head_width;
};

template <class A, int L, int N>
struct Tile {
  using V = Vector<A, L>;
  static constexpr int kLanes = L, kVectors = N;
  V v[N];

  template <class Fn>
  static EGAT_FN Tile of(Fn&& fn) {
    Tile tile;
    EGAT_UNROLL for (int i = 0; i < N; ++i) tile.v[i] = fn(i);
    return tile;
  }
  static EGAT_FN Tile zero() {
    return of([](int) EGAT_INLINE { return V{}; });
  }
  template <class T>
  static EGAT_FN Tile load(const T* from, int width) {
    return of([&](int i) EGAT_INLINE { return egat::load<L>(from + (i < N - 1 ? i * L : width - L)); });
  }
  template <class T>
  EGAT_FN void store(T* to, int width) const {
    EGAT_UNROLL for (int i = 0; i < N; ++i) egat::store<L>(to + (i < N - 1 ? i * L : width - L), v[i]);
  }
  // With a `Locality` of 2 the lines stop in the second-level cache.
  template <int Locality = 3, class T>
  static EGAT_FN void prefetch(const T* from) {
    EGAT_UNROLL for (unsigned byte = 0; byte < N * L * sizeof(T); byte += 64)
        __builtin_prefetch(reinterpret_cast<const char*>(from) + byte, 0, Locality);
  }

  EGAT_FN Tile operator+(const Tile& other) const {
    return of([&](int i) EGAT_INLINE { return v[i] + other.v[i]; });
  }
  EGAT_FN Tile operator-(const Tile& other) const {
    return of([&](int i) EGAT_INLINE { return v[i] - other.v[i]; });
  }
  EGAT_FN Tile operator*(A scale) const {
    return of([&](int i) EGAT_INLINE { return v[i] * scale; });
  }

  // It is itself if `mask` is -1, and zero if that is 0, even where it holds NaN.
  EGAT_FN Tile masked(int mask) const {
    using Mask = decltype(V{} < V{});
    return of([&](int i) EGAT_INLINE { return bit_cast<V>(bit_cast<Mask>(v[i]) & mask); });
  }

  // The lanes of the last vector that are not repeats.
  static EGAT_FN auto fresh_lanes(int width) {
    V lane{};
    EGAT_UNROLL for (int i = 0; i < L; ++i) lane[i] = A(i);
    return lane >= A(N * L - width);
  }
  // A vector whose lanes sum to the dot product.
  template <class Mask>
  EGAT_FN V products(const Tile& other, Mask fresh) const {
    V even = bit_cast<V>(bit_cast<Mask>(v[N - 1] * other.v[N - 1]) & fresh);
    if constexpr (N > 1) {
      V odd = v[0] * other.v[0];
      EGAT_UNROLL for (int i = 1; i < N - 1; ++i)(i % 2 ? even : odd) += v[i] * other.v[i];
      even += odd;
    }
    return even;
  }
};

// The same panel of G neighbouring heads. Narrow heads go through a loop together, and share its cost.
template <class HeadTile, int G>
struct Band {
  using Tile = HeadTile;
  using V = typename Tile::V;
  using PerHead = Vector<Lane<V>, G>;
  static constexpr int kHeads = G;
  Tile head[G];

  template <class Fn>
  static EGAT_FN Band of(Fn&& fn) {
    Band band;
    EGAT_UNROLL for (int g = 0; g < G; ++g) band.head[g] = fn(g);
    return band;
  }
  static EGAT_FN Band zero() {
    return of([](int) EGAT_INLINE { return Tile::zero(); });
  }
  template <class T>
  static EGAT_FN Band load(const T* from, const Panel& panel) {
    return of([&](int g) EGAT_INLINE { return Tile::load(from + g * panel.head_width, panel.width); });
  }
  template <class T>
  EGAT_FN void store(T* to, const Panel& panel) const {
    EGAT_UNROLL for (int g = 0; g < G; ++g) head[g].store(to + g * panel.head_width, panel.width);
  }
  template <class T>
  static EGAT_FN void prefetch(const T* from) {
    egat::Tile<Lane<V>, Tile::kLanes, G * Tile::kVectors>::prefetch(from);
  }

  // fn(mine, the others'), vector by vector.
  template <class Fn, class... Others>
  EGAT_FN Band map(Fn&& fn, const Others&... others) const {
    return of([&](int g) EGAT_INLINE {
      return Tile::of([&](int i) EGAT_INLINE { return fn(head[g].v[i], others.head[g].v[i]...); });
    });
  }
  EGAT_FN Band operator+(const Band& other) const {
    return of([&](int g) EGAT_INLINE { return head[g] + other.head[g]; });
  }
  // It multiplies each head by its own weight.
  EGAT_FN Band operator*(const Lane<V>* weight) const {
    return of([&](int g) EGAT_INLINE { return head[g] * weight[g]; });
  }

  template <class Mask>
  EGAT_FN PerHead dot(const Band& other, Mask fresh) const {
    V parts[G];
    EGAT_UNROLL for (int g = 0; g < G; ++g) parts[g] = head[g].products(other.head[g], fresh);
    return sum_each(parts);
  }
};

// Cuts a head of `width` channels of storage type T into panels, and calls code compiled for each one's shape.
template <class T>
class Panels {
  static constexpr int kLanes = kVectorBytes / sizeof(Acc<T>);
  // Every shape is compiled separately; the less common cases get fewer, to keep the build short.
  static constexpr bool kCommon = std::is_same_v<T, float> || std::is_same_v<T, BFloat16>;
  static constexpr int kMost = !kCommon ? 2 : kVectorBytes == 32 ? 8 : 4;
  static constexpr int kNarrowest = std::min(4, kLanes);
  std::vector<Panel> panels_;

  template <int L, int N, class Fn>
  static EGAT_FN void dispatch(const Panel& panel, Fn& fn) {
    constexpr int most = L == kLanes ? kMost : L == 1 ? 1 : 2;
    if constexpr (N > most) {
      if constexpr (L > 1) dispatch<(L > kNarrowest ? L / 2 : 1), 1>(panel, fn);
    } else if (panel.lanes == L && panel.vectors == N) {
      fn(Tag<Tile<Acc<T>, L, N>>{}, panel);
    } else {
      dispatch<L, N + 1>(panel, fn);
    }
  }

 public:
  explicit Panels(int width) {
    int lanes = kLanes;
    while (lanes > width && lanes > 1) lanes = lanes > kNarrowest ? lanes / 2 : 1;
    int vectors = ceil_div(width, lanes), offset = 0;
    for (int left = lanes == 1 ? width : ceil_div(vectors, kMost); left > 0; --left) {
      const int taken = vectors / left;
      panels_.push_back({offset, left == 1 ? width - offset : taken * lanes, lanes, taken, width});
      offset += taken * lanes;
      vectors -= taken;
    }
  }

  // Calls fn(Tag<Tile>, panel) for every panel.
  template <class Fn>
  EGAT_FN void each(Fn&& fn) const {
    for (const Panel& panel : panels_) dispatch<kLanes, 1>(panel, fn);
  }

  // Calls fn(Tag<Band>, panel, range) until the ranges cover every panel of `heads` heads.
  template <bool Banded = true, class Fn>
  EGAT_FN void each_band(int heads, Fn&& fn) const {
    each([&](auto tag, const Panel& panel) {
      using Tile = typename decltype(tag)::type;
      constexpr int fit = Banded && kCommon && Tile::kLanes >= 8 ? 8 / Tile::kVectors : 1;
      constexpr int G = fit >= 4 ? 4 : fit >= 2 ? 2 : 1;
      const int banded = G > 1 ? heads / G * G : 0;
      if (banded) fn(Tag<Band<Tile, G>>{}, panel, Range{0, banded});
      if (banded < heads) fn(Tag<Band<Tile, 1>>{}, panel, Range{banded, heads});
    });
  }
};

}  // namespace egat
