// An activation and dropout in one pass, forward and backward. A thread takes one vector of channels.
#include "common/activate.h"

#include "fragment.cuh"

namespace egat {
namespace {

constexpr int kBlock = 256;

template <class T, int V, bool Backward>
__global__ void __launch_bounds__(kBlock) activate_kernel(const Activate p, const Features grad, const Features out) {
  const Quotient task(thread_index(), p.x.width / V);
  const int64_t row = task.whole;
  if (row >= p.x.rows) return;
  const int column = task.rest * V;
  const auto x = Pack<T, V>::load(p.x.row<T>(row) + column);
  const auto factor = Backward ? Pack<T, V>::load(grad.row<T>(row) + column) : Pack<T, V>{};
  const Dropout dropout(p, row);
  float values[V];
#pragma unroll
  for (int i = 0; i < V; ++i) {
    values[i] = activation<Backward>(p.kind, float(x.channel[i])) * (Backward ? float(factor.channel[i]) : 1.0f);
    if (p.seed.data) values[i] *= dropout.draw(uint32_t(column + i)) >= p.threshold ? float(p.scale) : 0.0f;
  }
  Pack<T, V>::store(out.row<T>(row) + column, values);
}

template <bool Backward>
void activate(const Activate& p, const Features& grad, const Features& out, const Context& context) {
  with_vector({p.x, grad, out}, [&](auto type, auto vector) {
    launch(context, p.x.rows * (p.x.width / vector), kBlock, EGAT_INSTANCE(activate_kernel, Backward), p, grad, out);
  });
}

}  // namespace

void activate_forward(const Activate& p, const Context& context) { activate<false>(p, {}, p.out, context); }
void activate_backward(const ActivateGrad& p, const Context& context) {
  activate<true>(p.forward, p.grad_out, p.grad_x, context);
}

}  // namespace egat
