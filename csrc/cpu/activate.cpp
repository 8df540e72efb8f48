// An activation and dropout in one pass, forward and backward.
#include "common/activate.h"

#include "parallel.h"
#include "simd.h"

namespace egat {
namespace {

// It takes L columns at a time. The last vector steps back to end where the row ends.
template <class T, int L, bool Backward>
void activate_rows(const Activate p, const Features grad, const Features out, Range rows) {
  using V = Vector<Acc<T>, L>;
  using Bits = Vector<uint32_t, L>;
  const int width = p.x.width;
  const V scale = splat<V>(p.scale);
  Bits lane{};
  for (int i = 0; i < L; ++i) lane[i] = i;
  for (int row = rows.begin; row < rows.end; ++row) {
    const Dropout dropout(p, row);
    for (int next = 0; next < width; next += L) {
      const int column = std::min(next, width - L);
      V value = activation<Backward>(p.kind, load<L>(p.x.row<T>(row) + column));
      if constexpr (Backward) value *= load<L>(grad.row<T>(row) + column);
      if (p.seed.data) value *= __builtin_convertvector(dropout.draw(lane + column) >= p.threshold, V) * -scale;
      store<L>(out.row<T>(row) + column, value);
    }
  }
}

template <bool Backward>
void activate(const Activate& p, const Features& grad, const Features& out, const Context& context) {
  with_dtype(p.x.dtype, [&](auto type) {
    using T = typename decltype(type)::type;
    constexpr int kLanes = kVectorBytes / sizeof(Acc<T>), kFewer = std::min(kLanes, 4);
    const int width = p.x.width;
    const auto run = width >= kLanes   ? activate_rows<T, kLanes, Backward>
                     : width >= kFewer ? activate_rows<T, kFewer, Backward>
                                       : activate_rows<T, 1, Backward>;
    parallel_rows(context, p.x.rows, 2 * width, [&](Range rows, int) { run(p, grad, out, rows); });
  });
}

}  // namespace

void activate_forward(const Activate& p, const Context& context) { activate<false>(p, {}, p.out, context); }
void activate_backward(const ActivateGrad& p, const Context& context) {
  activate<true>(p.forward, p.grad_out, p.grad_x, context);
}

}  // namespace egat
