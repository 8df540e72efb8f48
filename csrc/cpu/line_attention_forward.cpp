// The line block's forward pass. Running sums over a vertex's sorted keys go to two tables, and each query takes one
// entry of each, its top key and its own row.
#include "spmm.h"
#include "sweep_rows.h"

namespace egat {
namespace {

template <class T, class Tile>
__attribute__((noinline)) void write_queries(const Sweep<Acc<T>>& sweep, const PanelRows<T, Tile> rows, int side) {
  const Features value = sweep.p.value, out = sweep.p.out;
  const auto queries = sweep.queries;
  const void* const* key_rows = sweep.keys.row;
  const auto prefetch = [&](int q) EGAT_INLINE {
    rows.prefetch(value.row<T>(queries.row[q])), rows.prefetch(out.row<T>(queries.edge[q]));
  };
  sweep_keys<false>(sweep, rows, prefetch, [&](int q, const Tile& low, const Tile& high) EGAT_INLINE {
    T* to = out.row<T>(queries.edge[q]);
    Tile sum =
        low * queries.low[q] + high * queries.high[q] + rows.load(key_rows[queries.top[q]]) * queries.top_weight[q];
    if (side) sum = sum + rows.load(to) * queries.earlier_weight[q];
    rows.store(to, sum + rows.load(value.row<T>(queries.row[q])) *
                             ((side ? 0 : queries.self_weight[q]) - queries.own_weight[q]));
  });
}

template <class T>
void forward(const LineAttention& p, const Context& context) {
  const Panels<T> panels(p.value.width);
  const PreparedSpMM pooling(pooling_of(p), context);
  for (int side = 0; side < num_sides(p); ++side)
    each_stretch<Acc<T>>(p, context, side, 3 * p.value.width + 64,
                         [&](Sweep<Acc<T>>& sweep, Range vertices, Range heads) {
                           if (side == 0 && heads.begin == 0)
                             pooling.run(vertices);  // This also brings the keys' rows into cache.
                           for (int head = heads.begin; head < heads.end; ++head) {
                             sweep.sort(head, side);
                             sweep.normalise(head, side);
                             panels.each([&](auto tile, const Panel& panel) {
                               write_queries<T, typename decltype(tile)::type>(sweep, {panel, head}, side);
                             });
                           }
                         });
}

}  // namespace

void line_attention_forward(const LineAttention& p, const Context& context) {
  with_dtype(p.value.dtype, [&](auto type) { forward<typename decltype(type)::type>(p, context); });
}

}  // namespace egat
