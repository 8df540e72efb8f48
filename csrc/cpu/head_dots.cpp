// Reduces features to scores, one per attention vector and head, and back.
#include "parallel.h"
#include "tile.h"

namespace egat {
namespace {

constexpr int kBlock = 16;  // rows that stay in the first-level cache while heads and vectors take turns

template <class T, class Band>
void dots_block(const HeadDots& p, const Panel panel, const Range heads, int begin, int end) {
  using R = Real<T>;
  using PerHead = typename Band::PerHead;
  const auto fresh = Band::Tile::fresh_lanes(panel.width);
  const Features x = p.x;
  const Scalars out = p.out;
  for (int head = heads.begin; head < heads.end; head += Band::kHeads) {
    const int64_t offset = int64_t(head) * x.width + panel.offset;
    for (int k = 0; k < p.att.rows; ++k) {
      const Band att = Band::load(p.att.row<R>(k) + offset, panel);
      for (int row = begin; row < end; ++row) {
        if (k == 0) Band::prefetch(x.row<T>(std::min<int64_t>(row + kBlock, x.rows - 1)) + offset);
        const PerHead dot = Band::load(x.row<T>(row) + offset, panel).dot(att, fresh);
        out.store(k * x.rows + row, head, panel.offset ? dot + out.load<PerHead>(k * x.rows + row, head) : dot);
      }
    }
  }
}

template <class T, class Band>
void backward_block(const HeadDotsBackward& p, const Panel panel, const Range heads, int begin, int end, Real<T>* grad_att) {
  using R = Real<T>;
  const Features x = p.x, grad_x = p.grad_x, att = p.att;
  const Scalars grad = p.grad;
  for (int head = heads.begin; head < heads.end; head += Band::kHeads) {
    const int64_t offset = int64_t(head) * x.width + panel.offset;
    for (int k = 0; k < att.rows; ++k) {
      Band sum = Band::zero();
      for (int row = begin; row < end; ++row)
        sum = sum + Band::load(x.row<T>(row) + offset, panel) * grad.at<R>(k * x.rows + row, head);
      R* total = grad_att + k * att.stride + offset;
      (sum + Band::load(total, panel)).store(total, panel);
    }
    for (int row = begin; row < end; ++row) {
      const int64_t ahead = std::min<int64_t>(row + kBlock, x.rows - 1);
      Band::prefetch(x.row<T>(ahead) + offset);
      Band::prefetch(grad_x.row<T>(ahead) + offset);
      Band sum = p.accumulate ? Band::load(grad_x.row<T>(row) + offset, panel) : Band::zero();
      for (int k = 0; k < att.rows; ++k)
        sum = sum + Band::load(att.row<R>(k) + offset, panel) * grad.at<R>(k * x.rows + row, head);
      sum.store(grad_x.row<T>(row) + offset, panel);
    }
  }
}

template <class T>
void backward(const HeadDotsBackward& p, const Context& context) {
  using R = Real<T>;
  const Panels<T> panels(p.x.width);
  const int64_t size = p.att.rows * p.att.stride;
  const int64_t parts = std::clamp<int64_t>(p.x.rows * size / (2 * kGrain), 1, 256);
  R* partial = context.scratch<R>(parts * size);
  parallel_tasks(context, parts, [&](int64_t part, int) {
    std::fill_n(partial + part * size, size, R(0));
    const int end = p.x.rows * (part + 1) / parts;
    for (int row = p.x.rows * part / parts; row < end; row += kBlock)
      panels.each_band(p.x.heads, [&](auto band, const Panel& panel, Range heads) {
        using Band = typename decltype(band)::type;
        backward_block<T, Band>(p, panel, heads, row, std::min(end, row + kBlock), partial + part * size);
      });
  });
  R* total = p.grad_att.row<R>(0);
  std::copy_n(partial, size, total);
  for (int64_t part = 1; part < parts; ++part)
    for (int64_t i = 0; i < size; ++i) total[i] += partial[part * size + i];
}

}  // namespace

void run(const HeadDots& p, const Context& context) {
  with_dtype(p.x.dtype, [&](auto type) {
    using T = typename decltype(type)::type;
    const Panels<T> panels(p.x.width);
    parallel_rows(context, p.x.rows, p.att.rows * p.att.stride, [&](int begin, int end, int) {
      for (int row = begin; row < end; row += kBlock)
        panels.each_band(p.x.heads, [&](auto band, const Panel& panel, Range heads) {
          dots_block<T, typename decltype(band)::type>(p, panel, heads, row, std::min(end, row + kBlock));
        });
    });
  });
}

void run(const HeadDotsBackward& p, const Context& context) {
  with_dtype(p.x.dtype, [&](auto type) { backward<typename decltype(type)::type>(p, context); });
}

}  // namespace egat
