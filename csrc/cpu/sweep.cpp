// The line block's traversal: up and down a vertex's sorted items, with the running sum in registers.
#include "common/line.h"
#include "parallel.h"
#include "tile.h"

namespace egat {
namespace {

struct Run {
  const int32_t* order;
  int size;

  Run(const Sweep& p, int vertex, int head)
      : order(p.order.data + head * p.line.items() + p.line.start(vertex)),
        size(p.line.start(vertex + 1) - p.line.start(vertex)) {}
};

// A later pass often has no query at a vertex: most of its factors are zero.
template <class R>
bool is_idle(const Sweep& p, int vertex, int head) {
  if (!p.accumulate) return false;
  const Line& line = p.line;
  for (int k = line.src.ptr[vertex]; k < line.src.ptr[vertex + 1]; ++k) {
    const int64_t query = line.arcs() + line.src.arc[k];
    if (p.factor.load<R>(query, head) != 0 || p.factor.load<R>(line.items() + query, head) != 0) return false;
  }
  return true;
}

template <class R>
void sweep_mass(const Sweep& p, const Run run, int head) {
  const int arcs = p.line.arcs();
  const int64_t heads = p.factor.heads;
  const R *high = p.factor.at<R>(0, head), *low = p.factor.at<R>(p.line.items(), head);
  R *high_mass = p.pair.at<R>(0, head), *low_mass = p.pair.at<R>(arcs, head);
  const bool accumulate = p.accumulate;
  // Keys and queries alternate unpredictably, so both take the same path and a key's result is thrown away.
  R unused = 0;
  const auto step = [&](int item, const R* factor, R* mass, R& sum) {
    const bool query = item >= arcs;
    const R weight = factor[item * heads];
    R* const targets[2] = {&unused, mass + (query ? item - arcs : 0) * heads};
    *targets[query] = weight * sum + (accumulate ? *targets[query] : 0);
    const R added[2] = {weight, 0};
    sum += added[query];
  };
  R up = 0, down = 0;
  for (int t = 0; t < run.size; ++t) {
    step(run.order[t], low, low_mass, up);
    step(run.order[run.size - 1 - t], high, high_mass, down);
  }
}

template <class T, SweepMode Mode, class Tile, bool Up>
EGAT_FN void sweep_one_way(const Sweep& p, const Run run, int head, const Panel panel) {
  using R = Real<T>;
  using Item = SweepItem<Mode>;
  constexpr int branch = Up ? Item::kBefore : 1 - Item::kBefore;
  const int width = panel.width;
  const int64_t offset = int64_t(head) * p.values.width + panel.offset, heads = p.factor.heads;
  const R* factor = p.factor.at<R>(branch * p.line.items(), head);
  const auto fresh = Tile::fresh_lanes(width);
  const bool add_dots = p.accumulate || panel.offset > 0;
  const auto summed = [&](const Item& item) { return Item::summed(p).template row<T>(item.summed_row(p)) + offset; };
  const auto partner = [&](const Item& item) { return Item::partner(p).template row<T>(item.partner_row(p)) + offset; };

  Tile sum = Tile::zero();
  R delta_sum = 0;
  for (int step = 0; step < run.size; ++step) {
    const int id = run.order[Up ? step : run.size - 1 - step];
    const Item item(p, id);
    const R weight = factor[id * heads];
    if constexpr (Up) {
      // The order runs on into the next vertex, so this looks ahead across small ones too.
      constexpr int kAhead = 6;
      if (run.order + step + kAhead < p.order.data + head * p.line.items() + p.line.start(p.line.dst.count)) {
        const Item next(p, run.order[step + kAhead]);
        Tile::prefetch(summed(next));
        if constexpr (Mode != SweepMode::forward) Tile::prefetch(partner(next));
        if constexpr (Mode != SweepMode::probe) Tile::prefetch(p.out.row<T>(next.edge) + offset);
      }
    }
    if (item.writes) {
      sum = sum + Tile::load(summed(item), width) * weight;
      if constexpr (Item::kTransposed) delta_sum += weight * p.delta.load<R>(item.edge, head);
      continue;
    }
    if (!item.reads) continue;

    if constexpr (Mode != SweepMode::probe) {
      T* out = p.out.row<T>(item.edge) + offset;
      const Tile base = Up && !p.accumulate ? Tile::load(summed(item), width) * p.keep.load<R>(item.edge, head)
                                            : Tile::load(out, width);
      (base + sum * weight).store(out, width);
    }
    if constexpr (Mode != SweepMode::forward) {
      const Tile other = Tile::load(partner(item), width);
      const R dot = other.dot(sum, fresh);
      if constexpr (Item::kTransposed) {
        const R rate = branch ? R(p.line.slope) : 1;
        *p.grad_key.at<R>(item.edge, head) += rate * weight * (dot - (panel.offset ? 0 : delta_sum));
      } else {
        R* pair = p.pair.at<R>(int64_t(branch) * p.line.arcs() + item.arc, head);
        *pair = weight * dot + (add_dots ? *pair : 0);
        if (Up && !p.accumulate && item.arc == item.edge) {
          R* self = p.self_dot.at<R>(item.edge, head);
          *self = other.dot(Tile::load(summed(item), width), fresh) + (add_dots ? *self : 0);
        }
      }
    }
  }
}

template <class T, SweepMode Mode, class Tile>
__attribute__((noinline)) void sweep_panel(const Sweep& __restrict p, const Run run, int head, const Panel panel) {
  sweep_one_way<T, Mode, Tile, true>(p, run, head, panel);
  sweep_one_way<T, Mode, Tile, false>(p, run, head, panel);
}

template <SweepMode Mode>
void sweep(const Sweep& p, const Context& context) {
  with_dtype(p.values.dtype, [&](auto type) {
    using T = typename decltype(type)::type;
    const Panels<T> panels(p.values.width);
    parallel_vertices(context, p.line, p.factor.heads, 2 * p.values.width + 32, [&](int vertex, int head, int) {
      if (is_idle<Real<T>>(p, vertex, head)) return;
      panels.each([&](auto tile, const Panel& panel) {
        sweep_panel<T, Mode, typename decltype(tile)::type>(p, Run(p, vertex, head), head, panel);
      });
    });
  });
}

}  // namespace

void run(const Sweep& p, const Context& context) {
  switch (p.mode) {
    case SweepMode::forward: return sweep<SweepMode::forward>(p, context);
    case SweepMode::probe: return sweep<SweepMode::probe>(p, context);
    case SweepMode::transposed: return sweep<SweepMode::transposed>(p, context);
    case SweepMode::mass:
      return with_real(p.factor.dtype, [&](auto real) {
        using R = typename decltype(real)::type;
        parallel_vertices(context, p.line, p.factor.heads, 16, [&](int vertex, int head, int) {
          if (!is_idle<R>(p, vertex, head)) sweep_mass<R>(p, Run(p, vertex, head), head);
        });
      });
  }
}

}  // namespace egat
