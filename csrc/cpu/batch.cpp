// The CPU's innermost loop: per row, a weighted sum over its edges and a dot product for each.
#include "batch.h"

#include "tile.h"

namespace egat {
namespace {

constexpr int kAhead = 8;  // This many edges lie between a prefetch and its use.

template <class T, class Policy, class Band>
__attribute__((noinline)) void run_panel(const SpMM& call, const Batch& batch, const Panel panel, const Range heads) {
  using A = Acc<T>;
  using V = typename Band::V;
  using PerHead = typename Band::PerHead;
  static constexpr A kOnes[] = {1, 1, 1, 1};
  const SpMM p = call;  // The stores cannot alias a local copy.
  const int64_t row_size = p.x.row_size(), weight_stride = p.weight ? p.weight.stride : 0;
  const auto fresh = Band::Tile::fresh_lanes(panel.width);
  const V slope = splat<V>(p.slope);
  const auto message = [&](V x, V y) EGAT_INLINE { return Policy::message(x, y, slope); };
  const auto scored = [&](V x, V y) EGAT_INLINE { return Policy::scored(x, y, slope); };
  const auto combine = [](V total, V message) EGAT_INLINE { return Policy::combine(total, message); };
  const bool add_dots = panel.offset > 0 || p.accumulate_dots;
  A* chunk_sums = static_cast<A*>(batch.chunk_sums);

  for (int m = 0, begin = 0; m < batch.size; begin = batch.members[m++].end) {
    const auto member = batch.members[m];
    for (int head = heads.begin; head < heads.end; head += Band::kHeads) {
      const int64_t offset = int64_t(head) * p.x.width + panel.offset;
      const A* weight = p.weight ? p.weight.at<A>(0, head) : kOnes;
      Band sum = Band::zero(), y = sum, against = sum;
      if (Policy::kStart != 0 && (member.end > begin || member.slots.size()))
        sum = sum.map([](V) EGAT_INLINE { return splat<V>(Policy::kStart); });
      if constexpr (Policy::kUsesY) against = y = Band::load(p.y.row<T>(member.row) + offset, panel);
      if constexpr (Policy::kUsesAtt) against = Band::load(p.att.row<A>(0) + offset, panel);

      for (int i = begin; i < member.end; ++i) {
        const int edge = batch.edge[i];
        Band::prefetch(static_cast<const T*>(batch.x[i + kAhead]) + offset);
        Band x = Band::load(static_cast<const T*>(batch.x[i]) + offset, panel);
        const auto z = [&]() EGAT_INLINE {
          if constexpr (!Policy::kHasHeads) Band::prefetch(p.z.row<T>(p.z_row(batch.edge[i + kAhead])) + offset);
          return Band::load(p.z.row<T>(p.z_row(edge)) + offset, panel);
        };
        if constexpr (Policy::kIsGate)
          x = x.map([](V x, V y, V z) EGAT_INLINE { return Policy::gated(x, y, z); }, y, z());
        else if (p.z) x = x + z();
        if constexpr (Policy::kSums) {
          const Band term = x.map(message, y) * (weight + edge * weight_stride);
          if (Policy::kIsGate && p.terms) {
            Band::prefetch(p.terms.row<T>(batch.edge[i + kAhead]) + offset);
            term.store(p.terms.row<T>(edge) + offset, panel);
          }
          sum = sum.map(combine, term);
        }
        if constexpr (Policy::kDots) {
          const PerHead dot = x.map(scored, y).dot(against, fresh);
          p.dots.store(edge, head, add_dots ? dot + p.dots.load<PerHead>(edge, head) : dot);
        }
      }

      if constexpr (Policy::kSums) {
        for (int slot = member.slots.begin; slot < member.slots.end; ++slot)
          sum = sum.map(combine, Band::load(chunk_sums + slot * row_size + offset, panel));
        if (batch.slot >= 0) sum.store(chunk_sums + batch.slot * row_size + offset, panel);
        else sum.store(p.out.row<T>(member.row) + offset, panel);
      }
    }
  }
}

template <class T, class Policy>
BatchRunner runner(int width) {
  return [panels = Panels<T>(width)](const SpMM& p, Batch& batch) {
    std::fill_n(batch.x + batch.edges, kAhead, batch.edges ? batch.x[0] : nullptr);
    std::fill_n(batch.edge + batch.edges, kAhead, batch.edges ? batch.edge[0] : 0);
    panels.template each_band<Policy::kHasHeads>(p.x.heads, [&](auto band, const Panel& panel, Range heads) {
      run_panel<T, Policy, typename decltype(band)::type>(p, batch, panel, heads);
    });
  };
}

}  // namespace

BatchRunner batch_runner(const SpMM& p) {
  BatchRunner found;
  with_dtype(p.x.dtype, [&](auto type) {
    with_policy(p, [&](auto policy) {
      found = runner<typename decltype(type)::type, typename decltype(policy)::type>(p.x.width);
    });
  });
  return found;
}

}  // namespace egat
