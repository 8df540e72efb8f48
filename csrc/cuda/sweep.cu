// The line block's traversal. Each head's sorted items are cut into chunks of 32, whatever vertices they belong to, and
// a warp takes a chunk: several small vertices, or a piece of a hub. It loads the chunk's rows into registers once and
// walks them up and down. What a vertex holds outside the chunk arrives as two carries, made by two earlier launches.
#include "channels.cuh"
#include "common/line.h"

namespace egat {
namespace {

constexpr int kBlock = 128;

// [2, heads, chunks, width + 1]: the sums that leave a chunk upwards and downwards. The last channel is the scalar one.
struct Carries {
  float* data;
  int chunks, heads, width;

  __device__ __forceinline__ float* at(bool up, int head, int chunk) const {
    return data + ((int64_t(up) * heads + head) * chunks + chunk) * (width + 1);
  }
};

// A warp's chunk. Lane t holds the facts about its t-th item.
template <SweepMode Mode>
struct Chunk {
  using Item = SweepItem<Mode>;
  int number, head, lane;
  int first, last;  // the lanes where this item's vertex starts and ends, perhaps outside the chunk
  int arc = 0, edge = 0, summed_row = 0, partner_row = 0;
  bool writes = false, reads = false;
  float up = 0, down = 0;  // the item's factor in each direction
  float scalar = 0;        // a writer's value in the scalar channel

  __device__ __forceinline__ Chunk(const Sweep& p, int chunks) : lane(threadIdx.x % kWarp) {
    const Line& line = p.line;
    const Quotient task(thread_index() / kWarp, p.factor.heads);  // a block's warps share rows, and so cache lines
    number = smaller<int64_t>(task.whole, chunks);
    head = task.rest;
    const int64_t begin = int64_t(number) * kWarp;
    first = last = lane;
    if (begin + lane >= line.start(line.dst.count)) return;

    const int id = p.order.data[head * line.items() + begin + lane], vertex = line.vertex_of(id);
    const Item item(p, id);
    first = line.start(vertex) - begin;
    last = line.start(vertex + 1) - 1 - begin;
    arc = item.arc, edge = item.edge, summed_row = item.summed_row(p), partner_row = item.partner_row(p);
    up = p.factor.load<float>(Item::kBefore * line.items() + id, head);
    down = p.factor.load<float>((1 - Item::kBefore) * line.items() + id, head);
    writes = item.writes;
    reads = item.reads && (!p.accumulate || up != 0 || down != 0);
    if (writes) scalar = Item::kTransposed ? p.delta.load<float>(edge, head) : 1.0f;
  }

  __device__ __forceinline__ bool from_below() const { return first < 0; }
  __device__ __forceinline__ bool from_above() const { return last >= kWarp; }

  // The scalar channel summed over this item's vertex, from its first item up to here or from its last down.
  template <bool Up>
  __device__ __forceinline__ float scalar_sum(const Carries& carries) const {
    float sum = writes ? scalar * (Up ? up : down) : 0.0f;
    const int reach = Up ? lane - larger(first, 0) : smaller(last, kWarp - 1) - lane;
#pragma unroll
    for (int step = 1; step < kWarp; step *= 2) {
      const float other = Up ? __shfl_up_sync(kWholeWarp, sum, step) : __shfl_down_sync(kWholeWarp, sum, step);
      if (step <= reach) sum += other;
    }
    if (Up ? from_below() : from_above()) sum += carries.at(Up, head, Up ? number - 1 : number + 1)[carries.width];
    return sum;
  }
};

__device__ __forceinline__ unsigned lanes_where(bool condition) { return __ballot_sync(kWholeWarp, condition); }
__device__ __forceinline__ bool has(unsigned lanes, int t) { return lanes >> t & 1; }
template <class V>
__device__ __forceinline__ V from_lane(V value, int t) { return __shfl_sync(kWholeWarp, value, t); }

// Sums the writers of the vertices that go on into the next chunk and into the previous one.
template <class T, int V, SweepMode Mode>
__global__ void __launch_bounds__(kBlock, 1) carry_kernel(const Sweep p, const Carries carries) {
  const Chunk<Mode> chunk(p, carries.chunks);
  const unsigned upwards = lanes_where(chunk.from_above()), downwards = lanes_where(chunk.from_below());
  if (!(upwards | downwards)) return;
  float *up_out = carries.at(true, chunk.head, chunk.number), *down_out = carries.at(false, chunk.head, chunk.number);
  const Lanes warp(kWarp);
  const float up_scalar = warp.sum(chunk.writes && chunk.from_above() ? chunk.scalar * chunk.up : 0.0f);
  const float down_scalar = warp.sum(chunk.writes && chunk.from_below() ? chunk.scalar * chunk.down : 0.0f);
  if (chunk.lane == 0) up_out[carries.width] = up_scalar, down_out[carries.width] = down_scalar;

  if constexpr (Mode != SweepMode::mass) {
    constexpr int kInFlight = 8;
    const Features& rows = SweepItem<Mode>::summed(p);
    const unsigned writers = lanes_where(chunk.writes) & (upwards | downwards);
    for (int base = 0; base < carries.width; base += kWarp * V) {
      const int channel = base + chunk.lane * V;
      const bool live = channel < carries.width;
      const int64_t offset = int64_t(chunk.head) * carries.width + channel;
      float up[V] = {}, down[V] = {};
      for (unsigned left = writers; left;) {
        int t[kInFlight];
        Pack<T, V> x[kInFlight];
#pragma unroll
        for (int j = 0; j < kInFlight; ++j, left &= left - 1) {
          t[j] = __ffs(left) - 1;
          const int row = from_lane(chunk.summed_row, t[j] & (kWarp - 1));
          x[j] = Pack<T, V>::load_if(live && t[j] >= 0, rows.row<T>(row) + offset);
        }
#pragma unroll
        for (int j = 0; j < kInFlight; ++j) {
          if (t[j] < 0) break;
          const float up_weight = from_lane(chunk.up, t[j]), down_weight = from_lane(chunk.down, t[j]);
#pragma unroll
          for (int i = 0; i < V; ++i) {
            if (has(upwards, t[j])) up[i] += up_weight * x[j][i];
            if (has(downwards, t[j])) down[i] += down_weight * x[j][i];
          }
        }
      }
      if (!live) continue;
#pragma unroll
      for (int i = 0; i < V; ++i) up_out[channel + i] = up[i], down_out[channel + i] = down[i];
    }
  }
}

// Turns those sums into running ones along each vertex that covers three chunks or more. Its first chunk does the work.
__global__ void __launch_bounds__(kBlock, 1) scan_kernel(const Sweep p, const Carries carries, int lanes_per_task) {
  constexpr int kInFlight = 16;
  const Line& line = p.line;
  const Lanes lanes(lanes_per_task);
  const Quotient task(lanes.number(thread_index()), 2 * carries.heads);
  const int64_t end = (task.whole + 1) * kWarp;
  if (end >= line.start(line.dst.count)) return;
  const int head = task.rest / 2, first = task.whole;
  const bool up = task.rest % 2;
  const int vertex = line.vertex_of(p.order.data[head * line.items() + end - 1]);
  const int last = (line.start(vertex + 1) - 1) / kWarp, count = last - first;
  if (line.start(vertex) / kWarp != first || count < 2) return;

  const int64_t stride = (up ? 1 : -1) * int64_t(carries.width + 1);
  for (int channel = lanes.rank; channel <= carries.width; channel += lanes.size) {
    float* start = carries.at(up, head, up ? first : last) + channel;
    float sum = 0;
    for (int done = 0; done < count; done += kInFlight) {
      float part[kInFlight];
#pragma unroll
      for (int j = 0; j < kInFlight; ++j) part[j] = done + j < count ? start[(done + j) * stride] : 0.0f;
#pragma unroll
      for (int j = 0; j < kInFlight; ++j)
        if (done + j < count) start[(done + j) * stride] = sum += part[j];
    }
  }
}

// A query's sums over the keys above it (the high branch) and below it.
template <SweepMode Mode>
__device__ __forceinline__ void store_pair(const Sweep& p, const Chunk<Mode>& chunk, float above, float below) {
  if (!chunk.reads) return;
  float *high = p.pair.at<float>(chunk.arc, chunk.head), *low = p.pair.at<float>(p.line.arcs() + chunk.arc, chunk.head);
  *high = chunk.down * above + (p.accumulate ? *high : 0.0f);
  *low = chunk.up * below + (p.accumulate ? *low : 0.0f);
}

__global__ void __launch_bounds__(kBlock, 1) mass_kernel(const Sweep p, const Carries carries) {
  const Chunk<SweepMode::mass> chunk(p, carries.chunks);
  const float below = chunk.scalar_sum<true>(carries);
  store_pair(p, chunk, chunk.scalar_sum<false>(carries), below);
}

// One slice of a chunk's rows: V channels of each of the 32 items. Every index into them is a constant after unrolling.
template <class T, int V, SweepMode Mode>
struct Rows {
  static constexpr bool kStores = Mode != SweepMode::probe, kDots = Mode != SweepMode::forward;
  float value[kWarp][V];  // a writer's row, or a reader's result so far
  Pack<T, V> partner[kDots ? kWarp : 1];
  unsigned writers, readers;

  template <class Vector>
  __device__ __forceinline__ float dot(int t, const Vector& other) const {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < V; ++i) sum += partner[t][i] * other[i];
    return Lanes(kWarp).sum(sum);
  }

  // Returns, in each reader's lane, the dot product of its partner with the running sum.
  template <bool Up>
  __device__ __forceinline__ float walk(const Chunk<Mode>& chunk, const Carries& carries, int channel) {
    const unsigned restarts = lanes_where((Up ? chunk.first : chunk.last) == chunk.lane);
    float sum[V] = {}, result = 0;
    if (!has(restarts, Up ? 0 : kWarp - 1) && channel < carries.width) {
#pragma unroll
      for (int i = 0; i < V; ++i) sum[i] = carries.at(Up, chunk.head, chunk.number + (Up ? -1 : 1))[channel + i];
    }
#pragma unroll
    for (int step = 0; step < kWarp; ++step) {
      const int t = Up ? step : kWarp - 1 - step;
      const float weight = from_lane(Up ? chunk.up : chunk.down, t);
#pragma unroll
      for (int i = 0; i < V; ++i) {
        if (has(restarts, t)) sum[i] = 0;
        if (has(writers, t)) sum[i] += weight * value[t][i];
        else if (kStores) value[t][i] += weight * sum[i];
      }
      if constexpr (kDots) {
        if (!has(readers, t)) continue;
        const float product = dot(t, sum);
        if (chunk.lane == t) result = product;
      }
    }
    return result;
  }
};

template <class T, int V, SweepMode Mode>
__global__ void __launch_bounds__(kBlock, 1) sweep_kernel(const Sweep p, const Carries carries) {
  using Item = SweepItem<Mode>;
  using Slice = Rows<T, V, Mode>;
  const Chunk<Mode> chunk(p, carries.chunks);
  Slice rows;
  rows.writers = lanes_where(chunk.writes);
  rows.readers = lanes_where(chunk.reads);
  if (!rows.readers) return;

  // A reader starts from its own row, or in a later pass from the result so far.
  const bool resumes = chunk.reads && p.accumulate;
  const T* source = resumes && Slice::kStores ? p.out.row<T>(chunk.edge) : Item::summed(p).template row<T>(chunk.summed_row);
  const unsigned loaded = rows.writers | (Slice::kStores || !p.accumulate ? rows.readers : 0);
  const float scale = Slice::kStores && chunk.reads && !resumes ? p.keep.load<float>(chunk.edge, chunk.head) : 1.0f;
  float up_dot = 0, down_dot = 0, self_dot = 0;

  for (int base = 0; base < carries.width; base += kWarp * V) {
    const int channel = base + chunk.lane * V;
    const bool live = channel < carries.width;
    const int64_t offset = int64_t(chunk.head) * carries.width + channel;
    Pack<T, V> raw[kWarp];
#pragma unroll
    for (int t = 0; t < kWarp; ++t) {
      const auto row = reinterpret_cast<const T*>(from_lane<unsigned long long>(reinterpret_cast<uintptr_t>(source), t));
      raw[t] = Pack<T, V>::load_if(live && has(loaded, t), row + offset);
      if constexpr (Slice::kDots) {
        const T* partner = Item::partner(p).template row<T>(from_lane(chunk.partner_row, t));
        rows.partner[t] = Pack<T, V>::load_if(live && has(rows.readers, t), partner + offset);
      }
    }
#pragma unroll
    for (int t = 0; t < kWarp; ++t) {
      const float keep = Slice::kStores ? from_lane(scale, t) : 1.0f;
#pragma unroll
      for (int i = 0; i < V; ++i) rows.value[t][i] = keep * raw[t][i];
      if constexpr (Mode == SweepMode::probe) {
        if (!has(rows.readers & loaded, t)) continue;
        const float product = rows.dot(t, rows.value[t]);
        if (chunk.lane == t) self_dot += product;
      }
    }
    up_dot += rows.template walk<true>(chunk, carries, channel);
    down_dot += rows.template walk<false>(chunk, carries, channel);
    if constexpr (Slice::kStores) {
#pragma unroll
      for (int t = 0; t < kWarp; ++t) {
        T* row = p.out.row<T>(from_lane(chunk.edge, t));
        if (live && has(rows.readers, t)) Pack<T, V>::store(row + offset, rows.value[t]);
      }
    }
  }

  if constexpr (Mode == SweepMode::transposed) {
    const float high = chunk.up * (up_dot - chunk.template scalar_sum<true>(carries));
    const float low = chunk.down * (down_dot - chunk.template scalar_sum<false>(carries));
    if (chunk.reads) *p.grad_key.at<float>(chunk.edge, chunk.head) += high + float(p.line.slope) * low;
  } else if constexpr (Mode == SweepMode::probe) {
    store_pair(p, chunk, down_dot, up_dot);
    if (chunk.reads && !p.accumulate && chunk.arc == chunk.edge) p.self_dot.store(chunk.edge, chunk.head, self_dot);
  }
}

template <class T, int V, SweepMode Mode>
void sweep(const Sweep& p, const Context& context) {
  const int heads = p.factor.heads, width = Mode == SweepMode::mass ? 0 : p.values.width;
  const int chunks = ceil_div(p.line.items(), kWarp);
  const int64_t warps = int64_t(chunks) * heads;
  const Carries carries{context.scratch<float>(2 * warps * (width + 1)), chunks, heads, width};
  launch(context, warps * kWarp, kBlock, carry_kernel<T, V, Mode>, p, carries);
  const int scan_lanes = width ? kWarp : 1;
  if (p.line.longest() > kWarp + 1) launch(context, 2 * warps * scan_lanes, kBlock, scan_kernel, p, carries, scan_lanes);
  if constexpr (Mode == SweepMode::mass) launch(context, warps * kWarp, kBlock, mass_kernel, p, carries);
  else launch(context, warps * kWarp, kBlock, sweep_kernel<T, V, Mode>, p, carries);
}

template <SweepMode Mode>
void sweep_rows(const Sweep& p, const Context& context) {
  // Heads are sorted differently, so a warp reads one head of a row: in one request up to 32 channels, in pairs beyond.
  const bool pairs = p.values.width > kWarp && p.values.width % 2 == 0 && is_aligned({p.values, p.grad, p.out}, 2);
  with_dtype(p.values.dtype, [&](auto type) {
    using T = typename decltype(type)::type;
    pairs ? sweep<T, 2, Mode>(p, context) : sweep<T, 1, Mode>(p, context);
  });
}

}  // namespace

void run(const Sweep& p, const Context& context) {
  switch (p.mode) {
    case SweepMode::mass: return sweep<float, 1, SweepMode::mass>(p, context);
    case SweepMode::forward: return sweep_rows<SweepMode::forward>(p, context);
    case SweepMode::probe: return sweep_rows<SweepMode::probe>(p, context);
    case SweepMode::transposed: return sweep_rows<SweepMode::transposed>(p, context);
  }
}

}  // namespace egat
