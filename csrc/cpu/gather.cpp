// The traversal under every node block: per group, a weighted sum over its arcs and a dot product for each.
#include "common/messages.h"
#include "parallel.h"
#include "tile.h"

namespace egat {
namespace {

constexpr int kTile = 128;     // arcs of a long group that are summed on their own
constexpr int kCapacity = 288;  // arcs resolved at a time: at least the two ends of a long group and its loop
constexpr int kAhead = 8;      // arcs between a prefetch and its use

// Neighbouring groups, with their arcs resolved to addresses, so that the inner loop chases no indices.
template <class T>
struct Batch {
  struct Member {
    int row, end, first_tile, last_tile;
  };
  Member members[kCapacity];
  int arc[kCapacity + kAhead];
  const T* x[kCapacity + kAhead];
  int size = 0, arcs = 0;
  Real<T>* partial_out = nullptr;  // set when the one member is a tile

  EGAT_FN void add_arc(const Gather& p, int id) {
    arc[arcs] = id;
    x[arcs++] = p.x.row<T>(p.index(id));
    if (p.weight) __builtin_prefetch(p.weight.at<Real<T>>(id, 0));
  }
  EGAT_FN void add_arcs(const Gather& p, int begin, int end) {
    for (int k = begin; k < end; ++k) add_arc(p, p.rows.arc[k]);
  }
};

template <class T, class Message, class Tile>
__attribute__((noinline)) void run_panel(const Gather& call, const Batch<T>& batch, const Panel panel,
                                         const Real<T>* partial) {
  using R = Real<T>;
  using V = typename Tile::V;
  static constexpr R kOne = 1;
  const Gather p = call;
  const int heads = p.x.heads, width = panel.width;
  const int64_t row_size = int64_t(heads) * p.x.width, weight_stride = p.weight ? heads : 0;
  const auto fresh = Tile::fresh_lanes(width);
  const V slope = splat<V>(p.slope);
  const bool add_dots = panel.offset > 0 || (p.accumulate && !Message::kSums);

  for (int m = 0, begin = 0; m < batch.size; begin = batch.members[m++].end) {
    const auto member = batch.members[m];
    for (int head = 0; head < heads; ++head) {
      const int64_t offset = int64_t(head) * p.x.width + panel.offset;
      const R* weight = p.weight ? p.weight.at<R>(0, head) : &kOne;
      Tile sum = Tile::zero(), y = sum, against = sum;
      if constexpr (Message::kDots || Message::kGated) against = y = Tile::load(p.y.row<T>(member.row) + offset, width);
      if constexpr (Message::kDots && Message::kGated) against = Tile::load(p.att.row<R>(0) + offset, width);

      for (int a = begin; a < member.end; ++a) {
        const int arc = batch.arc[a];
        Tile::prefetch(batch.x[a + kAhead] + offset);
        Tile x = Tile::load(batch.x[a] + offset, width);
        if constexpr (Message::kGated)
          if (p.z) x = x + Tile::load(p.z.row<T>(p.z_index(arc)) + offset, width);
        if constexpr (Message::kSums) {
          const Tile message = Tile::of([&](int i) EGAT_INLINE { return Message::message(x.v[i], y.v[i], slope); });
          sum = sum + message * weight[arc * weight_stride];
        }
        if constexpr (Message::kDots) {
          const Tile scored = Tile::of([&](int i) EGAT_INLINE { return Message::scored(x.v[i], y.v[i], slope); });
          R* dot = p.dots.at<R>(arc, head);
          *dot = scored.dot(against, fresh) + (add_dots ? *dot : 0);
        }
      }

      if constexpr (Message::kSums) {
        if (batch.partial_out) {
          sum.store(batch.partial_out + offset, width);
          continue;
        }
        for (int tile = member.first_tile; tile < member.last_tile; ++tile)
          sum = sum + Tile::load(partial + tile * row_size + offset, width);
        T* out = p.out.row<T>(member.row) + offset;
        if (p.accumulate) sum = sum + Tile::load(out, width);
        sum.store(out, width);
      }
    }
  }
}

template <class T, class Message>
void gather(const Gather& p, const Context& context) {
  const Panels<T> panels(p.x.width);
  const int64_t row_size = int64_t(p.x.heads) * p.x.width, cost = row_size + 32;
  const int tiles = p.rows.longest >= kTile ? p.rows.arcs / kTile : 0;
  Real<T>* partial = context.scratch<Real<T>>(Message::kSums ? tiles * row_size : 0);

  const auto flush = [&](Batch<T>& batch) {
    std::fill_n(batch.x + batch.arcs, kAhead, batch.arcs ? batch.x[0] : nullptr);
    panels.each([&](auto tile, const Panel& panel) {
      run_panel<T, Message, typename decltype(tile)::type>(p, batch, panel, partial);
    });
    batch.size = batch.arcs = 0;
  };

  if (tiles) parallel_rows(context, tiles, kTile * cost, [&](int begin, int end, int) {
    Batch<T> batch;
    for (int tile = begin; tile < end; ++tile) {
      const int row = tile_owner(p.rows, tile, kTile);
      if (row < 0) continue;
      batch.add_arcs(p, tile * kTile, (tile + 1) * kTile);
      batch.members[batch.size++] = {row, batch.arcs, 0, 0};
      if (partial) batch.partial_out = partial + tile * row_size;
      flush(batch);
    }
  });

  parallel_groups(context, p.rows, cost, [&](int first_row, int last_row, int) {
    Batch<T> batch;
    for (int row = first_row; row < last_row; ++row) {
      const int begin = p.rows.ptr[row], end = p.rows.ptr[row + 1];
      const Split split(begin, end, kTile);
      const int direct = split.head_end - begin + end - split.tail_begin + 1;
      if (batch.arcs + direct > kCapacity || batch.size == kCapacity) flush(batch);
      batch.add_arcs(p, begin, split.head_end);
      batch.add_arcs(p, split.tail_begin, end);
      if (row < p.loops) batch.add_arc(p, p.rows.arcs + row);
      batch.members[batch.size++] = {row, batch.arcs, split.first, split.last};
    }
    flush(batch);
  });
}

}  // namespace

void run(const Gather& p, const Context& context) {
  with_dtype(p.x.dtype, [&](auto type) {
    with_message(p, [&](auto message) {
      gather<typename decltype(type)::type, typename decltype(message)::type>(p, context);
    });
  });
}

}  // namespace egat
