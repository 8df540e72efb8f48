// The traversal under every node block. A team of lanes takes a few heads of one group, so a block holds many small
// groups. Tiles inside a long group are summed by an earlier launch, on blocks of their own.
#include "channels.cuh"
#include "common/messages.h"

namespace egat {
namespace {

constexpr int kBlock = 128;
constexpr int kInFlight = 4;  // rows requested before the first is used

struct Tiles {
  float* partial;  // [tiles, heads * width]
  int size, count;
};

template <class T, int V, class Message>
__global__ void __launch_bounds__(kBlock, 1) gather_kernel(const Gather p, const Layout layout, const Tiles tiles, bool tile_phase) {
  using Row = Pack<T, V>;
  const Lanes lanes(layout.lanes);
  const Quotient task(lanes.number(thread_index()), layout.teams);
  if (task.whole >= (tile_phase ? tiles.count : p.rows.count)) return;
  const int row = tile_phase ? tile_owner(p.rows, task.whole, tiles.size) : int(task.whole);
  if (row < 0) return;

  const int begin = tile_phase ? task.whole * tiles.size : p.rows.ptr[row];
  const int end = tile_phase ? begin + tiles.size : p.rows.ptr[row + 1];
  const Split split = tile_phase || end - begin < tiles.size ? Split(end) : Split(begin, end, tiles.size);
  const int head_arcs = split.head_end - begin, real_arcs = head_arcs + end - split.tail_begin;
  const int arcs = real_arcs + (!tile_phase && row < p.loops);
  const int64_t row_size = int64_t(p.x.heads) * p.x.width;
  const float slope = p.slope;

  for (int slice = 0; slice < layout.slices; ++slice) {
    const Channels<V> mine(layout, lanes, task.rest, slice);
    const Row y = Row::load_if(mine.live && (Message::kDots || Message::kGated), p.y.row<T>(row) + mine.offset);
    const auto att = Pack<float, V>::load_if(mine.live && Message::kDots && Message::kGated, p.att.row<float>(0) + mine.offset);
    const Row old = Row::load_if(mine.live && Message::kSums && p.accumulate && !tile_phase, p.out.row<T>(row) + mine.offset);
    const bool add_dots = slice > 0 || (p.accumulate && !Message::kSums);
    float sum[V] = {};

    for (int first = 0; first < arcs; first += kInFlight) {
      int arc[kInFlight];
      Row x[kInFlight], z[kInFlight];
      HeadPair weight[kInFlight];
#pragma unroll
      for (int j = 0; j < kInFlight; ++j) {
        const int i = first + j;
        arc[j] = i < real_arcs ? p.rows.arc[i < head_arcs ? begin + i : split.tail_begin + i - head_arcs] : p.rows.arcs + row;
      }
#pragma unroll
      for (int j = 0; j < kInFlight; ++j) {
        const bool wanted = mine.live && first + j < arcs, has_z = Message::kGated && wanted && p.z;
        x[j] = Row::load_if(wanted, p.x.row<T>(wanted ? p.index(arc[j]) : 0) + mine.offset);
        z[j] = Row::load_if(has_z, p.z.row<T>(has_z ? p.z_index(arc[j]) : 0) + mine.offset);
        weight[j] = Message::kSums && wanted && p.weight ? mine.load(p.weight, arc[j]) : HeadPair{1, 1};
      }
#pragma unroll
      for (int j = 0; j < kInFlight; ++j) {
        if (first + j >= arcs) break;
        HeadPair dot{};
#pragma unroll
        for (int i = 0; i < V; ++i) {
          const float value = Message::kGated ? x[j][i] + z[j][i] : x[j][i];
          if (Message::kSums) sum[i] += mine.pick(weight[j], i) * Message::message(value, y[i], slope);
          if (Message::kDots) mine.add(dot, i, Message::scored(value, y[i], slope) * (Message::kGated ? att[i] : y[i]));
        }
        if (Message::kDots) {
          const float total = mine.sum_heads(lanes, dot);
          if (mine.leads) p.dots.store(arc[j], mine.head, total + (add_dots ? p.dots.load<float>(arc[j], mine.head) : 0.0f));
        }
      }
    }

    if (!Message::kSums || !mine.live) continue;
    if (tile_phase) {
      Pack<float, V>::store(tiles.partial + task.whole * row_size + mine.offset, sum);
      continue;
    }
#pragma unroll 4
    for (int tile = split.first; tile < split.last; ++tile) {
      const auto part = Pack<float, V>::load(tiles.partial + tile * row_size + mine.offset);
#pragma unroll
      for (int i = 0; i < V; ++i) sum[i] += part[i];
    }
#pragma unroll
    for (int i = 0; i < V; ++i) sum[i] += old[i];
    Pack<T, V>::store(p.out.row<T>(row) + mine.offset, sum);
  }
}

}  // namespace

void run(const Gather& p, const Context& context) {
  // A long group's owner walks two part tiles and then one partial sum per tile; this size balances the two.
  Tiles tiles{nullptr, tuning.gather_tile, 0};
  while (16 * int64_t(tiles.size) * tiles.size < p.rows.longest) tiles.size *= 2;
  if (p.rows.longest >= tiles.size) tiles.count = p.rows.arcs / tiles.size;
  if (p.out) tiles.partial = context.scratch<float>(int64_t(tiles.count) * p.x.heads * p.x.width);

  with_layout({p.x, p.y, p.z, p.att, p.out}, [&](auto type, auto vector, const Layout& layout) {
    with_message(p, [&](auto message) {
      const auto kernel = gather_kernel<typename decltype(type)::type, decltype(vector)::value, typename decltype(message)::type>;
      launch(context, layout.threads(tiles.count), kBlock, kernel, p, layout, tiles, true);
      launch(context, layout.threads(p.rows.count), kBlock, kernel, p, layout, tiles, false);
    });
  });
}

}  // namespace egat
