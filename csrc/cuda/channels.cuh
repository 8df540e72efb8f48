// How threads cover a row's channels. A vector may straddle two heads, so heads of 25 or 50 channels, which are not
// multiples of 16 bytes, are still read 16 bytes to a thread.
#pragma once

#include <initializer_list>

#include "launch.cuh"

#ifndef EGAT_COUNT_BYTES  // the test harness measures traffic through this
#define EGAT_COUNT_BYTES(bytes)
#endif

namespace egat {

// V neighbouring channels, as they lie in memory.
template <class T, int V>
struct alignas(sizeof(T) * V > 16 ? 16 : sizeof(T) * V) Pack {
  T channel[V];

  static __device__ __forceinline__ Pack load(const T* from) {
    EGAT_COUNT_BYTES(sizeof(Pack));
    return *reinterpret_cast<const Pack*>(from);
  }
  static __device__ __forceinline__ Pack load_if(bool wanted, const T* from) { return wanted ? load(from) : Pack{}; }
  static __device__ __forceinline__ void store(T* to, const float (&values)[V]) {
    Pack pack;
#pragma unroll
    for (int i = 0; i < V; ++i) pack.channel[i] = T(values[i]);
    EGAT_COUNT_BYTES(sizeof(Pack));
    // Written as a struct, the compiler stores some packs a channel at a time.
    using Narrow = std::conditional_t<sizeof(Pack) == 2, unsigned short, unsigned>;
    using Word = std::conditional_t<sizeof(Pack) <= 4, Narrow, std::conditional_t<sizeof(Pack) == 8, uint2, uint4>>;
    Word words[sizeof(Pack) / sizeof(Word)];
    memcpy(words, &pack, sizeof pack);
#pragma unroll
    for (unsigned i = 0; i < sizeof(Pack) / sizeof(Word); ++i) __stwb(reinterpret_cast<Word*>(to) + i, words[i]);
  }
  __device__ __forceinline__ float operator[](int i) const { return float(channel[i]); }
};

// Whether every row of every operand starts on a whole Pack of `vector` channels.
inline bool is_aligned(std::initializer_list<Features> operands, int vector) {
  return std::all_of(operands.begin(), operands.end(), [&](const Features& operand) {
    const int bytes = std::min(16, vector * (operand.dtype == DType::f32 ? 4 : 2));
    return reinterpret_cast<uintptr_t>(operand.data) % bytes == 0 && operand.stride % vector == 0;
  });
}

// A team of `lanes` threads takes `span` whole heads of a row, in `slices` steps; a row needs `teams` teams.
struct Layout {
  int width, span, teams, lanes, slices;

  Layout(int heads, int width, int vector) : width(width), span(1) {
    while (span * width % vector) span *= 2;
    teams = heads / span;
    const int vectors = span * width / vector;
    for (lanes = 1; lanes < vectors && lanes < kWarp;) lanes *= 2;
    slices = ceil_div(vectors, lanes);
    if (vector > width || heads % span || (span > 1 && slices > 1)) teams = 0;
  }
  bool fits() const { return teams > 0; }
  int64_t threads(int64_t rows) const { return rows * teams * lanes; }
};

// Calls fn(Tag<T>, integral_constant<V>, Layout) with the widest vector that the operands allow.
template <class Fn>
void with_layout(std::initializer_list<Features> operands, Fn&& fn) {
  const Features& first = *operands.begin();
  with_dtype(first.dtype, [&](auto type) {
    const auto attempt = [&](auto vector) {
      const Layout layout(first.heads, first.width, vector);
      if (!layout.fits() || !is_aligned(operands, vector)) return false;
      fn(type, vector, layout);
      return true;
    };
    constexpr int kWidest = 16 / sizeof(typename decltype(type)::type);
    attempt(std::integral_constant<int, kWidest>{}) || attempt(std::integral_constant<int, 2>{}) ||
        attempt(std::integral_constant<int, 1>{});
  });
}

// One value for each of the two heads that a thread's vector can touch.
struct HeadPair {
  float first, second;
};

// One thread's V channels in one slice.
template <int V>
struct Channels {
  int64_t offset;  // in the row
  int head;        // of the first channel
  int split;       // channels from here on belong to the next head
  int last_lane;   // the last one whose first channel is in `head`
  bool live, leads;

  __device__ __forceinline__ Channels(const Layout& layout, const Lanes& lanes, int team, int slice) {
    const int channel = (slice * lanes.size + lanes.rank) * V;
    const int local = layout.span > 1 ? channel / layout.width : 0, end = (local + 1) * layout.width;
    live = channel < layout.span * layout.width;
    offset = int64_t(team) * layout.span * layout.width + channel;
    head = team * layout.span + local;
    split = live ? smaller(V, end - channel) : V;
    last_lane = smaller(lanes.size - 1, (end - 1) / V - slice * lanes.size);
    leads = live && (lanes.rank == 0 || channel - local * layout.width < V);
  }

  __device__ __forceinline__ HeadPair load(const Scalars& from, int64_t row) const {
    const float* first = from.at<float>(row, head);
    return {first[0], first[split < V]};
  }
  __device__ __forceinline__ float pick(const HeadPair& pair, int i) const { return i < split ? pair.first : pair.second; }
  __device__ __forceinline__ void add(HeadPair& pair, int i, float value) const {
    pair.first += i < split ? value : 0.0f;
    pair.second += i < split ? 0.0f : value;
  }

  // Each head's sum over the team, valid in the lane that `leads` it. Every lane of the team must call this.
  __device__ __forceinline__ float sum_heads(const Lanes& lanes, HeadPair pair) const {
    const float spilled = __shfl_up_sync(lanes.mask, pair.second, 1, lanes.size);
    float sum = live ? pair.first + (lanes.rank > 0 ? spilled : 0.0f) : 0.0f;
    for (int step = 1; step < lanes.size; step *= 2) {
      const float other = __shfl_down_sync(lanes.mask, sum, step, lanes.size);
      if (lanes.rank + step <= last_lane) sum += other;
    }
    return sum;
  }
};

}  // namespace egat
