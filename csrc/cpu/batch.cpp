// The CPU's innermost loop: per group, a weighted sum over its arcs and a dot product for each.
#include "batch.h"

#include "common/messages.h"
#include "tile.h"

namespace egat {
namespace {

constexpr int kAhead = 8;  // arcs between a prefetch and its use

template <class T, class Message, class Band>
__attribute__((noinline)) void run_panel(const Gather& call, const Batch& batch, const Panel panel, const Range heads) {
  using R = Real<T>;
  using V = typename Band::V;
  using PerHead = typename Band::PerHead;
  static constexpr R kOnes[] = {1, 1, 1, 1};
  const Gather p = call;
  const int64_t row_size = int64_t(p.x.heads) * p.x.width, weight_stride = p.weight ? p.x.heads : 0;
  const auto fresh = Band::Tile::fresh_lanes(panel.width);
  const V slope = splat<V>(p.slope);
  const auto message = [&](V x, V y) EGAT_INLINE { return Message::message(x, y, slope); };
  const auto scored = [&](V x, V y) EGAT_INLINE { return Message::scored(x, y, slope); };
  const bool add_dots = panel.offset > 0 || (p.accumulate && !Message::kSums);
  R* partial = static_cast<R*>(batch.partial);

  for (int m = 0, begin = 0; m < batch.size; begin = batch.members[m++].end) {
    const auto member = batch.members[m];
    for (int head = heads.begin; head < heads.end; head += Band::kHeads) {
      const int64_t offset = int64_t(head) * p.x.width + panel.offset;
      const R* weight = p.weight ? p.weight.at<R>(0, head) : kOnes;
      Band sum = Band::zero(), y = sum, against = sum;
      if constexpr (Message::kDots || Message::kGated) against = y = Band::load(p.y.row<T>(member.row) + offset, panel);
      if constexpr (Message::kDots && Message::kGated) against = Band::load(p.att.row<R>(0) + offset, panel);

      for (int a = begin; a < member.end; ++a) {
        const int arc = batch.arc[a];
        Band::prefetch(static_cast<const T*>(batch.x[a + kAhead]) + offset);
        Band x = Band::load(static_cast<const T*>(batch.x[a]) + offset, panel);
        if constexpr (Message::kGated)
          if (p.z) x = x + Band::load(p.z.row<T>(p.z_index(arc)) + offset, panel);
        if constexpr (Message::kSums) sum = sum + x.map(y, message) * (weight + arc * weight_stride);
        if constexpr (Message::kDots) {
          const PerHead dot = x.map(y, scored).dot(against, fresh);
          p.dots.store(arc, head, add_dots ? dot + p.dots.load<PerHead>(arc, head) : dot);
        }
      }

      if constexpr (Message::kSums) {
        if (batch.tile >= 0) {
          sum.store(partial + batch.tile * row_size + offset, panel);
          continue;
        }
        for (int tile = member.first_tile; tile < member.last_tile; ++tile)
          sum = sum + Band::load(partial + tile * row_size + offset, panel);
        T* out = p.out.row<T>(member.row) + offset;
        if (p.accumulate) sum = sum + Band::load(out, panel);
        sum.store(out, panel);
      }
    }
  }
}

template <class T, class Message>
BatchRunner runner(int width) {
  return [panels = Panels<T>(width)](const Gather& p, Batch& batch) {
    std::fill_n(batch.x + batch.arcs, kAhead, batch.arcs ? batch.x[0] : nullptr);
    panels.each_band(p.x.heads, [&](auto band, const Panel& panel, Range heads) {
      run_panel<T, Message, typename decltype(band)::type>(p, batch, panel, heads);
    });
  };
}

}  // namespace

BatchRunner batch_runner(const Gather& p) {
  BatchRunner found;
  with_dtype(p.x.dtype, [&](auto type) {
    with_message(p, [&](auto message) { found = runner<typename decltype(type)::type, typename decltype(message)::type>(p.x.width); });
  });
  return found;
}

}  // namespace egat
