// Reduces features to scores, and back. A team keeps its attention vectors in registers and streams rows past them.
#include "channels.cuh"

namespace egat {
namespace {

constexpr int kBlock = 128;
constexpr int kMostVectors = 3;
constexpr int kForwardRows = 8, kBackwardRows = 2;  // rows requested before the first is used

template <class T, int V>
__global__ void __launch_bounds__(kBlock, 1) dots_kernel(const HeadDots p, const Layout layout) {
  const Lanes lanes(layout.lanes);
  const Quotient task(lanes.number(thread_index()), layout.teams);
  const int64_t first = task.whole * kForwardRows;
  if (first >= p.x.rows) return;
  for (int slice = 0; slice < layout.slices; ++slice) {
    const Channels<V> mine(layout, lanes, task.rest, slice);
    Pack<T, V> x[kForwardRows];
#pragma unroll
    for (int j = 0; j < kForwardRows; ++j)
      x[j] = Pack<T, V>::load_if(mine.live && first + j < p.x.rows, p.x.row<T>(first + j) + mine.offset);
    for (int k = 0; k < p.att.rows; ++k) {
      const auto att = Pack<float, V>::load_if(mine.live, p.att.row<float>(k) + mine.offset);
#pragma unroll
      for (int j = 0; j < kForwardRows; ++j) {
        HeadPair dot{};
#pragma unroll
        for (int i = 0; i < V; ++i) mine.add(dot, i, x[j][i] * att[i]);
        const float total = mine.sum_heads(lanes, dot);
        if (!mine.leads || first + j >= p.x.rows) continue;
        float* out = p.out.at<float>(k * p.x.rows + first + j, mine.head);
        *out = total + (slice > 0 ? *out : 0.0f);
      }
    }
  }
}

// Each of `parts` ranges of rows leaves its share of the attention vectors' gradient in `partial`.
template <class T, int V>
__global__ void __launch_bounds__(kBlock, 1)
backward_kernel(const HeadDotsBackward p, const Layout layout, int parts, float* partial) {
  const Lanes lanes(layout.lanes);
  const Quotient task(lanes.number(thread_index()), layout.teams);
  if (task.whole >= parts) return;
  const int64_t begin = p.x.rows * task.whole / parts, end = p.x.rows * (task.whole + 1) / parts;
  const int64_t row_size = int64_t(p.x.heads) * p.x.width;
  for (int slice = 0; slice < layout.slices; ++slice) {
    const Channels<V> mine(layout, lanes, task.rest, slice);
    if (!mine.live) continue;
    Pack<float, V> att[kMostVectors];
#pragma unroll
    for (int k = 0; k < kMostVectors; ++k) att[k] = Pack<float, V>::load_if(k < p.att.rows, p.att.row<float>(k) + mine.offset);
    float grad_att[kMostVectors][V] = {};

    for (int64_t first = begin; first < end; first += kBackwardRows) {
      Pack<T, V> x[kBackwardRows], old[kBackwardRows];
      HeadPair grad[kBackwardRows][kMostVectors];
#pragma unroll
      for (int j = 0; j < kBackwardRows; ++j) {
        const int64_t row = first + j;
        x[j] = Pack<T, V>::load_if(row < end, p.x.row<T>(row) + mine.offset);
        old[j] = Pack<T, V>::load_if(row < end && p.accumulate, p.grad_x.row<T>(row) + mine.offset);
#pragma unroll
        for (int k = 0; k < kMostVectors; ++k)
          grad[j][k] = row < end && k < p.att.rows ? mine.load(p.grad, k * p.x.rows + row) : HeadPair{};
      }
#pragma unroll
      for (int j = 0; j < kBackwardRows; ++j) {
        float sum[V];
#pragma unroll
        for (int i = 0; i < V; ++i) {
          sum[i] = old[j][i];
#pragma unroll
          for (int k = 0; k < kMostVectors; ++k) {
            sum[i] += mine.pick(grad[j][k], i) * att[k][i];
            grad_att[k][i] += mine.pick(grad[j][k], i) * x[j][i];
          }
        }
        if (first + j < end) Pack<T, V>::store(p.grad_x.row<T>(first + j) + mine.offset, sum);
      }
    }
#pragma unroll
    for (int k = 0; k < kMostVectors; ++k)
      if (k < p.att.rows) Pack<float, V>::store(partial + (task.whole * p.att.rows + k) * row_size + mine.offset, grad_att[k]);
  }
}

// A warp sums one column of partial[parts, columns].
__global__ void __launch_bounds__(kBlock, 1) sum_parts_kernel(const float* partial, int parts, int64_t columns, float* out) {
  const Lanes lanes(kWarp);
  const int64_t column = lanes.number(thread_index());
  if (column >= columns) return;
  float sum = 0;
#pragma unroll 8
  for (int part = lanes.rank; part < parts; part += kWarp) sum += partial[part * columns + column];
  sum = lanes.sum(sum);
  if (lanes.rank == 0) out[column] = sum;
}

}  // namespace

void run(const HeadDots& p, const Context& context) {
  with_layout({p.x, p.att}, [&](auto type, auto vector, const Layout& layout) {
    const auto kernel = dots_kernel<typename decltype(type)::type, decltype(vector)::value>;
    launch(context, layout.threads(ceil_div(p.x.rows, kForwardRows)), kBlock, kernel, p, layout);
  });
}

void run(const HeadDotsBackward& p, const Context& context) {
  const int parts = std::min<int64_t>(ceil_div(p.x.rows, 8), tuning.dots_parts);
  const int64_t columns = p.att.rows * p.x.heads * p.x.width;
  float* partial = context.scratch<float>(parts * columns);
  with_layout({p.x, p.att, p.grad_x}, [&](auto type, auto vector, const Layout& layout) {
    const auto kernel = backward_kernel<typename decltype(type)::type, decltype(vector)::value>;
    launch(context, layout.threads(parts), kBlock, kernel, p, layout, parts, partial);
  });
  launch(context, columns * kWarp, kBlock, sum_parts_kernel, partial, parts, columns, p.grad_att.row<float>(0));
}

}  // namespace egat
