// The line block's traversal. It takes a stretch of one head's sorted items, several small vertices or a piece of a
// long one, and separates writers from readers. Running sums over the writers, up and down, go to a table that stays
// in cache; each reader then takes one entry of each. No loop branches on the data.
#include "common/line.h"
#include "parallel.h"
#include "tile.h"

namespace egat {
namespace {

constexpr int kStretch = 192;  // items
constexpr int kAhead = 8;      // rows between a prefetch and its use

// Which writers belong to each item's vertex. That is the same for every head.
struct Bounds {
  int begin = 0, size = 0;
  int first[kStretch], end[kStretch];

  // One vertex with `items` items, whose writers are numbered from `from` up to `to`.
  void add(int items, int from, int to) {
    for (const int last = size + items; size < last; ++size) first[size] = from, end[size] = to;
  }
};

// Sums over a long vertex's writers outside the stretch, [width + 1]; the last channel is the scalar one.
template <class R>
struct Carry {
  R *up, *down;
};

template <class T, SweepMode Mode>
struct Stretch {
  using R = Real<T>;
  using Item = SweepItem<Mode>;
  static constexpr bool kScalar = Mode == SweepMode::mass || Mode == SweepMode::transposed;

  struct Entry {
    int arc, edge, below, above;  // the last two: a reader's table entries; a writer's, whether its sums go on (-1) or restart
    R up, down;                   // the item's factor in each direction
  };
  const Sweep p;
  int head = 0, writers = 0, readers = 0;
  Entry writer[kStretch + 1], reader[kStretch + 1];
  R scalar_up[kStretch + 1], scalar_down[kStretch + 1];

  explicit Stretch(const Sweep& p) : p(p) {}

  void decode(const Bounds& bounds, int of_head) {
    head = of_head;
    const Sweep q = p;
    const int32_t* order = q.order.data + head * q.line.items() + bounds.begin;
    const R* up = q.factor.at<R>(Item::kBefore * q.line.items(), head);
    const R* down = q.factor.at<R>((1 - Item::kBefore) * q.line.items(), head);
    const int arcs = q.line.arcs();
    int writer_at[kStretch + 1], reader_at[kStretch + 1], w = 0;
    for (int t = 0; t < bounds.size; ++t) {
      writer_at[w] = reader_at[t - w] = t;
      w += (order[t] >= arcs) == Item::kTransposed;
    }

    const int64_t offset = int64_t(head) * q.values.width;
    const int bytes = std::min<int>(q.values.width * sizeof(T), 512);
    const auto entry = [&](int item, int arc, int below, int above) EGAT_INLINE {
      const int64_t at = int64_t(item) * q.factor.heads;
      const Entry made{arc, q.line.edge_of(arc), below, above, up[at], down[at]};
      if constexpr (Mode != SweepMode::mass)  // memory would otherwise stand idle here
        for (int byte = 0; byte < bytes; byte += 64)
          __builtin_prefetch(reinterpret_cast<const char*>(summed(q, made) + offset) + byte, 0, 2);
      return made;
    };
    for (int i = 0; i < w; ++i) {
      const int t = writer_at[i], item = order[t];
      writer[i] = entry(item, item - Item::kTransposed * arcs, -(i > bounds.first[t]), -(i + 1 < bounds.end[t]));
    }
    int r = 0;
    for (int i = 0; i < bounds.size - w; ++i) {
      const int t = reader_at[i], item = order[t], before = t - i;
      const int below = before & -(before > bounds.first[t]), above = std::max(before, kStretch * (before >= bounds.end[t]));
      const Entry made = entry(item, item - !Item::kTransposed * arcs, below, above);
      reader[r] = made;
      r += q.side < 0 && !q.accumulate ? 1 : Item(q, item).reads & ((!q.accumulate) | (made.up != 0) | (made.down != 0));
    }
    writers = w, readers = r;
  }

  int64_t offset(const Panel& panel) const { return int64_t(head) * p.values.width + panel.offset; }
  static EGAT_FN const T* summed(const Sweep& q, const Entry& e) {
    return Item::summed(q).template row<T>(Item::kTransposed ? e.edge : q.line.feature.data[e.arc]);
  }
  static EGAT_FN const T* partner(const Sweep& q, const Entry& e) {
    return Item::partner(q).template row<T>(Item::kTransposed ? q.line.feature.data[e.arc] : e.edge);
  }
  EGAT_FN R scalar(const Entry& e) const { return Item::kTransposed ? p.delta.load<R>(e.edge, head) : 1; }

  // Entry k of the upward table sums the writers before k, and entry k of the downward one those from k on.
  // Entries 0 and kStretch are what came from outside.
  void scalar_tables(R up, R down) {
    using Mask = std::conditional_t<sizeof(R) == 4, int32_t, int64_t>;
    const auto unless_restart = [](R sum, int goes_on) { return bit_cast<R>(bit_cast<Mask>(sum) & goes_on); };
    scalar_up[0] = up, scalar_down[writers] = scalar_down[kStretch] = down;
    for (int i = 0, j = writers - 1; j >= 0; ++i, --j) {
      scalar_up[i + 1] = up = unless_restart(up, writer[i].below) + writer[i].up * scalar(writer[i]);
      scalar_down[j] = down = unless_restart(down, writer[j].above) + writer[j].down * scalar(writer[j]);
    }
  }

  EGAT_FN void store_pair(const Entry& e, R above, R below, bool add) const {
    R *high = p.pair.at<R>(e.arc, head), *low = p.pair.at<R>(p.line.arcs() + e.arc, head);
    *high = e.down * above + (add ? *high : 0);
    *low = e.up * below + (add ? *low : 0);
  }

  template <class Tile>
  __attribute__((noinline)) void totals(const Panel panel, Carry<R> out) const {
    const Sweep q = p;
    const int64_t at = offset(panel);
    Tile sum = Tile::zero();
    for (int i = 0; i < writers; ++i) {
      Tile::prefetch(summed(q, writer[std::min(i + kAhead, writers - 1)]) + at);
      sum = sum + Tile::load(summed(q, writer[i]) + at, panel.width) * writer[i].up;
    }
    sum.store(out.up + panel.offset, panel.width);
    sum = Tile::zero();
    for (int i = 0; i < writers; ++i) sum = sum + Tile::load(summed(q, writer[i]) + at, panel.width) * writer[i].down;
    sum.store(out.down + panel.offset, panel.width);
  }

  template <class Tile>
  __attribute__((noinline)) void channels(const Panel panel, const Carry<R> carry) const {
    const Sweep q = p;
    const int width = panel.width;
    const int64_t at = offset(panel);
    const auto prefetch_reader = [&](int i) EGAT_INLINE {
      Tile::prefetch(summed(q, reader[i]) + at);
      if constexpr (Mode != SweepMode::forward) Tile::prefetch(partner(q, reader[i]) + at);
      if constexpr (Mode != SweepMode::probe) Tile::prefetch(q.out.row<T>(reader[i].edge) + at);
    };

    Tile up[kStretch + 1], down[kStretch + 1];
    Tile sum = up[0] = carry.up ? Tile::load(carry.up + panel.offset, width) : Tile::zero();
    for (int i = 0; i < writers; ++i) {
      Tile::prefetch(summed(q, writer[std::min(i + kAhead, writers - 1)]) + at);
      up[i + 1] = sum = sum.masked(writer[i].below) + Tile::load(summed(q, writer[i]) + at, width) * writer[i].up;
    }
    for (int i = 0; i < std::min(kAhead, readers); ++i) prefetch_reader(i);
    sum = down[writers] = down[kStretch] = carry.down ? Tile::load(carry.down + panel.offset, width) : Tile::zero();
    for (int i = writers - 1; i >= 0; --i)
      down[i] = sum = sum.masked(writer[i].above) + Tile::load(summed(q, writer[i]) + at, width) * writer[i].down;

    const auto fresh = Tile::fresh_lanes(width);
    const bool later_panel = panel.offset > 0;
    const R slope = q.line.slope;
    for (int i = 0; i < readers; ++i) {
      prefetch_reader(std::min(i + kAhead, readers - 1));
      const Entry e = reader[i];
      const Tile &below = up[e.below], &above = down[e.above];
      if constexpr (Mode == SweepMode::probe) {
        const Tile grad = Tile::load(partner(q, e) + at, width);
        store_pair(e, grad.dot(above, fresh), grad.dot(below, fresh), q.accumulate || later_panel);
        if (q.accumulate || e.arc != e.edge) continue;
        R* self = q.self_dot.at<R>(e.edge, head);
        *self = grad.dot(Tile::load(summed(q, e) + at, width), fresh) + (later_panel ? *self : 0);
      } else {
        if constexpr (Mode == SweepMode::transposed) {
          const R dot = (below * e.up + above * (slope * e.down)).dot(Tile::load(partner(q, e) + at, width), fresh);
          const R deltas = e.up * scalar_up[e.below] + slope * e.down * scalar_down[e.above];
          *q.grad_key.at<R>(e.edge, head) += dot - (later_panel ? 0 : deltas);
        }
        T* out = q.out.row<T>(e.edge) + at;
        const R keep = q.accumulate ? 1 : q.keep.load<R>(e.edge, head);
        (Tile::load(q.accumulate ? out : summed(q, e) + at, width) * keep + below * e.up + above * e.down).store(out, width);
      }
    }
  }

  void run(const Panels<T>& panels, Carry<R> carry) {
    if (!readers) return;
    if constexpr (kScalar) scalar_tables(carry.up ? carry.up[p.values.width] : 0, carry.up ? carry.down[p.values.width] : 0);
    if constexpr (Mode == SweepMode::mass) {
      for (int i = 0; i < readers; ++i)
        store_pair(reader[i], scalar_down[reader[i].above], scalar_up[reader[i].below], p.accumulate);
    } else {
      panels.each([&](auto tile, const Panel& panel) { channels<typename decltype(tile)::type>(panel, carry); });
    }
  }

  // A vertex of several stretches: sum each, turn the sums into carries, then run each. Summing in two levels also
  // keeps a hub's rounding error small. `room` holds two sums for each stretch, and for two more.
  void run_long(const Panels<T>& panels, int begin, int end, int of_head, R* room) {
    const int count = ceil_div(end - begin, kStretch), size = p.values.width + 1;
    const auto sums = [&](int64_t index) { return Carry<R>{room + 2 * (index + 1) * size, room + (2 * index + 3) * size}; };
    Bounds bounds;
    bounds.add(kStretch, -1, kStretch + 1);
    const auto take = [&](int index) {
      bounds.begin = begin + index * kStretch;
      bounds.size = std::min(kStretch, end - bounds.begin);
      decode(bounds, of_head);
    };
    std::fill_n(room, 2 * size * (int64_t(count) + 2), R(0));
    for (int index = 0; index < count; ++index) {
      take(index);
      if constexpr (kScalar) {
        scalar_tables(0, 0);
        sums(index).up[size - 1] = scalar_up[writers], sums(index).down[size - 1] = scalar_down[0];
      }
      if constexpr (Mode != SweepMode::mass)
        panels.each([&](auto tile, const Panel& panel) { totals<typename decltype(tile)::type>(panel, sums(index)); });
    }
    for (int i = 1, j = count - 2; j >= 0; ++i, --j)
      for (int c = 0; c < size; ++c) sums(i).up[c] += sums(i - 1).up[c], sums(j).down[c] += sums(j + 1).down[c];
    for (int index = count - 1; index >= 0; --index) {
      if (index < count - 1) take(index);
      run(panels, {sums(index - 1).up, sums(index + 1).down});
    }
  }
};

template <class T, SweepMode Mode>
void sweep(const Sweep& p, const Context& context) {
  const Line& line = p.line;
  const Groups& writers = SweepItem<Mode>::kTransposed ? line.src : line.dst;
  const Panels<T> panels(std::max(p.values.width, 1));
  const size_t room = line.longest() > kStretch ? 2 * size_t(p.values.width + 1) * (line.longest() / kStretch + 3) : 0;
  Real<T>* rooms = context.scratch<Real<T>>(room * context.threads);

  parallel_vertices(context, line, p.factor.heads, 2 * p.values.width + 16, [&](Range vertices, Range heads, int thread) {
    Stretch<T, Mode> stretch(p);
    for (int vertex = vertices.begin; vertex < vertices.end;) {
      Bounds bounds;
      bounds.begin = line.start(vertex);
      const int first = vertex, base = writers.ptr[vertex];
      for (; vertex < vertices.end && line.start(vertex + 1) - bounds.begin <= kStretch; ++vertex)
        bounds.add(line.start(vertex + 1) - line.start(vertex), writers.ptr[vertex] - base, writers.ptr[vertex + 1] - base);
      const bool is_long = vertex == first;
      vertex += is_long;
      for (int head = heads.begin; head < heads.end; ++head) {
        if (is_long) {
          stretch.run_long(panels, bounds.begin, line.start(vertex), head, rooms + room * thread);
        } else {
          stretch.decode(bounds, head);
          stretch.run(panels, {});
        }
      }
    }
  });
}

template <SweepMode Mode>
void sweep_rows(const Sweep& p, const Context& context) {
  with_dtype(p.values.dtype, [&](auto type) { sweep<typename decltype(type)::type, Mode>(p, context); });
}

}  // namespace

void run(const Sweep& p, const Context& context) {
  switch (p.mode) {
    case SweepMode::forward: return sweep_rows<SweepMode::forward>(p, context);
    case SweepMode::probe: return sweep_rows<SweepMode::probe>(p, context);
    case SweepMode::transposed: return sweep_rows<SweepMode::transposed>(p, context);
    case SweepMode::mass:
      return with_real(p.factor.dtype, [&](auto real) { sweep<typename decltype(real)::type, SweepMode::mass>(p, context); });
  }
}

}  // namespace egat
