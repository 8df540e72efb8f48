// Reduces features to scores, one per attention vector and head, and back.
#include "parallel.h"
#include "tile.h"

namespace egat {
namespace {

constexpr int kBlock = 16;  // This many rows stay in the first-level cache while heads and vectors take turns.

template <class T, class Band>
void dots_block(const Projection& p, const Panel panel, const Range heads, int begin, int end) {
  using A = Acc<T>;
  using PerHead = typename Band::PerHead;
  const auto fresh = Band::Tile::fresh_lanes(panel.width);
  const Features x = p.features;
  const Scalars out = p.scores;
  for (int head = heads.begin; head < heads.end; head += Band::kHeads) {
    const int64_t offset = int64_t(head) * x.width + panel.offset;
    for (int k = 0; k < p.att.rows; ++k) {
      const Band att = Band::load(p.att.row<A>(k) + offset, panel);
      for (int row = begin; row < end; ++row) {
        if (k == 0) Band::prefetch(x.row<T>(std::min<int64_t>(row + kBlock, x.rows - 1)) + offset);
        const PerHead dot = Band::load(x.row<T>(row) + offset, panel).dot(att, fresh);
        out.store(k * x.rows + row, head, panel.offset ? dot + out.load<PerHead>(k * x.rows + row, head) : dot);
      }
    }
  }
}

template <class T, class Band>
void backward_block(const ProjectionGrad& p, const Panel panel, const Range heads, int begin, int end,
                    Acc<T>* grad_att) {
  using A = Acc<T>;
  const Features x = p.features, grad_x = p.grad_features, att = p.att;
  const Scalars grad = p.grad_scores;
  for (int head = heads.begin; head < heads.end; head += Band::kHeads) {
    const int64_t offset = int64_t(head) * x.width + panel.offset;
    for (int k = 0; k < att.rows; ++k) {
      Band sum = Band::zero();
      for (int row = begin; row < end; ++row)
        sum = sum + Band::load(x.row<T>(row) + offset, panel) * grad.at<A>(k * x.rows + row, head);
      A* total = grad_att + k * att.stride + offset;
      (sum + Band::load(total, panel)).store(total, panel);
    }
    for (int row = begin; row < end; ++row) {
      const int64_t ahead = std::min<int64_t>(row + kBlock, x.rows - 1);
      Band::prefetch(x.row<T>(ahead) + offset);
      Band::prefetch(grad_x.row<T>(ahead) + offset);
      Band sum = p.accumulate ? Band::load(grad_x.row<T>(row) + offset, panel) : Band::zero();
      for (int k = 0; k < att.rows; ++k)
        sum = sum + Band::load(att.row<A>(k) + offset, panel) * grad.at<A>(k * x.rows + row, head);
      sum.store(grad_x.row<T>(row) + offset, panel);
    }
  }
}

// GATv2's form, in which each channel has a gradient of its own. The heads then count as one.
template <class T, class Tile>
void backward_channels(const ProjectionGrad& p, const Panel panel, int begin, int end, Acc<T>* grad_att) {
  using A = Acc<T>;
  const auto times = [](const Tile& a, const Tile& b)
                         EGAT_INLINE { return Tile::of([&](int i) EGAT_INLINE { return a.v[i] * b.v[i]; }); };
  const Tile att = Tile::load(p.att.row<A>(0) + panel.offset, panel.width);
  Tile sum = Tile::load(grad_att + panel.offset, panel.width);
  for (int row = begin; row < end; ++row) {
    const Tile grad = Tile::load(p.grad_products.row<T>(row) + panel.offset, panel.width);
    T* out = p.grad_features.row<T>(row) + panel.offset;
    sum = sum + times(grad, Tile::load(p.features.row<T>(row) + panel.offset, panel.width));
    (times(grad, att) + (p.accumulate ? Tile::load(out, panel.width) : Tile::zero())).store(out, panel.width);
  }
  sum.store(grad_att + panel.offset, panel.width);
}

template <class T>
void backward(const ProjectionGrad& p, const Context& context) {
  using A = Acc<T>;
  const Panels<T> panels(p.grad_products ? p.features.row_size() : p.features.width);
  const int64_t size = p.att.rows * p.att.stride;
  const int64_t parts = std::clamp<int64_t>(p.features.rows * size / (2 * kGrain), 1, 256);
  A* partial = context.scratch<A>(parts * size);
  parallel_tasks(context, parts, [&](int64_t part, int) {
    std::fill_n(partial + part * size, size, A(0));
    const int end = p.features.rows * (part + 1) / parts;
    for (int row = p.features.rows * part / parts; row < end; row += kBlock) {
      const int last = std::min(end, row + kBlock);
      if (p.grad_products)
        panels.each([&](auto tile, const Panel& panel) {
          backward_channels<T, typename decltype(tile)::type>(p, panel, row, last, partial + part * size);
        });
      else
        panels.each_band(p.features.heads, [&](auto band, const Panel& panel, Range heads) {
          backward_block<T, typename decltype(band)::type>(p, panel, heads, row, last, partial + part * size);
        });
    }
  });
  A* total = p.grad_att.row<A>(0);
  std::copy_n(partial, size, total);
  for (int64_t part = 1; part < parts; ++part)
    for (int64_t i = 0; i < size; ++i) total[i] += partial[part * size + i];
}

template <class T>
void forward(const Projection& p, const Context& context) {
  const Panels<T> panels(p.features.width);
  parallel_rows(context, p.features.rows, p.att.rows * p.att.stride, [&](Range rows, int) {
    for (int row = rows.begin; row < rows.end; row += kBlock)
      panels.each_band(p.features.heads, [&](auto band, const Panel& panel, Range heads) {
        dots_block<T, typename decltype(band)::type>(p, panel, heads, row, std::min(rows.end, row + kBlock));
      });
  });
}

}  // namespace

void scores_forward(const Few<Projection>& projections, const Context& context) {
  for (const Projection& p : projections)
    with_dtype(p.features.dtype, [&](auto type) { forward<typename decltype(type)::type>(p, context); });
}

void scores_backward(const Few<ProjectionGrad>& projections, const Context& context) {
  for (const ProjectionGrad& p : projections)
    with_dtype(p.features.dtype, [&](auto type) { backward<typename decltype(type)::type>(p, context); });
}

}  // namespace egat
