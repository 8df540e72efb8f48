// The line block's backward pass. With weights B, each pair's dot product D = the query's gradient . the key's row, and
// delta = the sum of B * D over a query's pairs, a pair's logit has the gradient B * (D - delta).
//
// The forward pass's tables give each query its delta. The transposed sweep then drops each query's gradient at its
// split, and running sums carry it to the keys. Rows enter D less their vertex's top key. That changes no difference
// D - delta, and leaves nothing to cancel where the top key has all the weight.
#include <array>

#include "sweep_rows.h"

namespace egat {
namespace {

// What an undirected edge's direction keeps until the other direction, and then the keys, have had their turn.
template <class A>
struct Pending {
  BranchSums<A> sums;
  A self_dot, delta;
};

// A stretch's work for one head.
template <class T>
struct Backward {
  using A = Acc<T>;
  const LineAttentionGrad& g;
  const EdgeGrads& grads;
  Pending<A>* pending;  // [nnz, heads]
  const Sweep<A>& sweep;
  int head;

  const LineAttention& p = sweep.p;
  const A slope = p.slope;
  A *high_dot = sweep.per_query[0], *low_dot = sweep.per_query[1], *self_dot = sweep.per_query[2],
    *delta = sweep.per_query[3];
  A *key_high_dot = sweep.per_key[0], *key_low_dot = sweep.per_key[1], *pool_dot = sweep.per_key[2];
  A *key_high_delta = sweep.per_key[3], *key_low_delta = sweep.per_key[4], *key_own_weight = sweep.per_key[5];
  double* key_grad = sweep.wide_per_key[2];

  Pending<A>& pending_of(int id) const { return pending[int64_t(id) * p.heads + head]; }

  // Both sweeps reduce their products through this, so that equal factors give equal bits.
  template <class V>
  static EGAT_FN void add_dots(bool first_panel, int index, std::array<A*, 3> to, V high, V low, V other) {
    const V products[4] = {high, low, other, V{}};
    const auto dots = sum_each(products);
    EGAT_UNROLL for (int i = 0; i < 3; ++i) to[i][index] = dots[i] + (first_panel ? 0 : to[i][index]);
  }

  template <class Tile>
  __attribute__((noinline)) void dot_queries(const PanelRows<T, Tile> rows, bool first_panel) const {
    const Features value = p.value, grad_out = g.grad_out;
    const auto queries = sweep.queries;
    const void* const* key_rows = sweep.keys.row;
    const std::array<A*, 3> dots{high_dot, low_dot, self_dot};
    const auto fresh = Tile::fresh_lanes(rows.width);
    const auto prefetch = [&](int q) EGAT_INLINE {
      rows.prefetch(value.row<T>(queries.row[q])), rows.prefetch(grad_out.row<T>(queries.edge[q]));
    };
    sweep_keys<true>(sweep, rows, prefetch, [&](int q, const Tile& low, const Tile& high) EGAT_INLINE {
      const Tile grad = rows.load(grad_out.row<T>(queries.edge[q]));
      const Tile self = rows.load(value.row<T>(queries.row[q])) - rows.load(key_rows[queries.top[q]]);
      add_dots(first_panel, q, dots, grad.products(high, fresh), grad.products(low, fresh), grad.products(self, fresh));
    });
  }

  BranchSums<A> sums_of(int q) const {
    const auto& queries = sweep.queries;
    const int split = queries.split[q];
    const bool top_is_high = queries.top_score[q] > 0;
    BranchSums<A> sums{queries.high[q] * sweep.high_mass[split] + masked(queries.top_weight[q], -top_is_high),
                       queries.low[q] * sweep.low_mass[split] + masked(queries.top_weight[q], top_is_high - 1),
                       queries.high[q] * high_dot[q], queries.low[q] * low_dot[q]};
    if (queries.own[q] == sweep.num_keys) return sums;
    const bool own_is_high = queries.own[q] >= split;
    (own_is_high ? sums.high_mass : sums.low_mass) -= queries.own_weight[q];
    (own_is_high ? sums.high_dot : sums.low_dot) -= queries.own_weight[q] * self_dot[q];
    return sums;
  }

  // Finds each query's delta, and the gradients of its scores. Side 1 corrects what side 0 found without it.
  void finish_queries(int side) const {
    const auto& queries = sweep.queries;
    for (int q = 0; q < sweep.num_queries; ++q) {
      const int id = queries.id[q], edge = queries.edge[q];
      const BranchSums<A> sums = sums_of(q);
      const A self_weight = queries.self_weight[q];
      A grad_first_pair = 0;
      delta[q] = sums.dot() + self_weight * self_dot[q];
      if (side) {  // The two sides' rows are centred on different keys, which the self dots bridge.
        Pending<A>& first = pending_of(edge);
        const A shift = self_dot[q] - first.self_dot;
        delta[q] += first.sums.dot() + first.sums.mass() * shift;
        first.delta += sums.dot() - sums.mass() * shift;
        grads.pair.store(edge, head, grad_first_pair = first.sums.grad(first.delta, slope));
      }
      if (pending) pending_of(id) = {sums, self_dot[q], delta[q]};
      const A grad_pair = sums.grad(delta[q], slope);
      const A grad_self = self_weight * (self_dot[q] - delta[q]) * leaky_rate(queries.self_score[q], slope);
      grads.pair.store(id, head, grad_pair), grads.self.store(edge, head, grad_self);
      grads.query_score.store(edge, head, grad_pair + grad_first_pair + grad_self);
    }
  }

  void recall_queries() const {
    for (int q = 0; q < sweep.num_queries; ++q) {
      const Pending<A>& kept = pending_of(sweep.queries.id[q]);
      self_dot[q] = kept.self_dot, delta[q] = kept.delta;
    }
  }

  // The transposed sweep of the deltas, and the terms of the keys that the sweep leaves out or must give back.
  void sweep_deltas() const {
    const auto& queries = sweep.queries;
    const int size = sweep.num_keys;
    double *high = sweep.wide_per_key[0], *low = sweep.wide_per_key[1];
    for (double* array : sweep.wide_per_key) std::fill_n(array, size + 1, 0.0);
    std::fill_n(key_own_weight, size + 1, A(0));
    for (int q = 0; q < sweep.num_queries; ++q) {
      const int split = queries.split[q], own = queries.own[q];
      high[split] += queries.high[q] * delta[q], low[split] += queries.low[q] * delta[q];
      key_grad[queries.top[q]] -= queries.top_weight[q] * delta[q] * leaky_rate(queries.top_score[q], slope);
      if (own == size) continue;
      key_grad[own] -= queries.own_weight[q] * (self_dot[q] - delta[q]) * (own >= split ? 1 : slope);
      key_own_weight[own] = queries.own_weight[q];
    }
    scan_vertices(sweep, high, key_high_delta, low + 1, key_low_delta);
  }

  template <class Tile>
  __attribute__((noinline)) void write_keys(const PanelRows<T, Tile> rows, bool first_panel, int side) const {
    const LineAttention in = p;
    const Features grad_out = g.grad_out, grad_pooled = g.grad_pooled, out = grads.value;
    const auto queries = sweep.queries;
    const auto keys = sweep.keys;
    const int32_t* by_split = sweep.by_split;
    const int last_query = sweep.num_queries - 1, last_key = sweep.num_keys - 1;
    const Carries<Tile, A> carries(sweep, rows.width, [&](const Piece& piece, Tile(&sums)[3]) EGAT_INLINE {
      for (int i = piece.queries.begin; i < piece.queries.end; ++i) {
        rows.prefetch(grad_out.row<T>(queries.edge[by_split[std::min(i + kRowsAhead, last_query)]]));
        const int q = by_split[i];
        const Tile grad = rows.load(grad_out.row<T>(queries.edge[q]));
        sums[0] = sums[0] + grad * queries.high[q], sums[1] = sums[1] + grad * queries.top_weight[q];
        sums[2] = sums[2] + grad * queries.low[q];
      }
    });
    const auto prefetch_key = [&](int k) EGAT_INLINE {
      const int edge = edge_of(in, keys.id[std::min(k, last_key)]);
      rows.prefetch(grad_out.row<T>(edge)), rows.prefetch(out.row<T>(edge));
    };

    struct Entry {
      Tile high, low, top;
    } table[kPiece + 1];
    const std::array<A*, 3> dots{key_high_dot, key_low_dot, pool_dot};
    const auto fresh = Tile::fresh_lanes(rows.width);
    for (int index = 0; index < sweep.num_pieces; ++index) {
      const Piece piece = sweep.pieces[index];
      const int first = piece.keys.begin, size = piece.keys.size();
      if (!size) continue;
      for (int i = 0; i < std::min(size, kRowsAhead); ++i) prefetch_key(first + i);
      for (int i = 0; i <= size; ++i) table[i] = {Tile::zero(), Tile::zero(), Tile::zero()};
      if (index == sweep.num_pieces - 1) table[size - 1].top = carries.into(index, 1);
      for (int i = piece.queries.begin; i < piece.queries.end; ++i) {
        const int q = by_split[i];
        const Tile grad = rows.load(grad_out.row<T>(queries.edge[q]));
        Entry &at_split = table[queries.split[q] - first], &at_top = table[std::min(queries.top[q] - first, size)];
        at_split.high = at_split.high + grad * queries.high[q], at_split.low = at_split.low + grad * queries.low[q];
        at_top.top = at_top.top + grad * queries.top_weight[q];
      }

      // Entry i + 1 comes to hold the low sum of key i.
      Tile sum = carries.into(index, 2);
      for (int i = size - 1; i >= 0; --i)
        table[i + 1].low = sum = (sum + table[i + 1].low).masked(keys.goes_on[first + i]);
      sum = carries.into(index, 0);
      for (int i = 0; i < size; ++i) {
        const int k = first + i, id = keys.id[k], edge = edge_of(in, id);
        prefetch_key(k + kRowsAhead);
        sum = (sum + table[i].high).masked(keys.goes_on[k]);
        if (side_of(in, id) != side) continue;
        const Tile key = rows.load(keys.row[k]), centred = key - rows.load(keys.row[keys.top[k]]),
                   &low = table[i + 1].low;
        const A self_weight = side ? 0 : in.softmax.load<A>(self_weight_row(edge), head);
        Tile grad = table[i].top + sum * keys.high[k] + low * keys.low[k] +
                    rows.load(grad_out.row<T>(edge)) * (self_weight - key_own_weight[k]);
        typename Tile::V pool_products{};
        if (grad_pooled) {
          const Tile pooled = rows.load(grad_pooled.row<T>(keys.vertex[k]));
          grad = grad + pooled * in.pool_weight.load<A>(id, head), pool_products = pooled.products(key, fresh);
        }
        add_dots(first_panel, k, dots, sum.products(centred, fresh), low.products(centred, fresh), pool_products);
        rows.store(out.row<T>(edge), side ? grad + rows.load(out.row<T>(edge)) : grad);
      }
    }
  }

  // The self terms' part of the key scores' gradient comes later, from other vertices.
  void finish_keys(int side) const {
    const auto& keys = sweep.keys;
    for (int k = 0; k < sweep.num_keys; ++k) {
      const int id = keys.id[k], edge = edge_of(p, id);
      if (side_of(p, id) != side) continue;
      const A high = keys.high[k] * (key_high_dot[k] - key_high_delta[k]),
              low = keys.low[k] * (key_low_dot[k] - key_low_delta[k]);
      grads.key_score.store(edge, head,
                            A(key_grad[k]) + high + slope * low + (side ? grads.key_score.load<A>(edge, head) : 0));
      if (g.grad_pooled) g.grad_pool_weight.store(id, head, pool_dot[k]);
    }
  }

  void run_queries(const Panels<T>& panels, int side) const {
    panels.each([&](auto tile, const Panel& panel) {
      dot_queries<typename decltype(tile)::type>({panel, head}, !panel.offset);
    });
    finish_queries(side);
  }

  void run_keys(const Panels<T>& panels, int side) const {
    sweep_deltas();
    panels.each([&](auto tile, const Panel& panel) {
      write_keys<typename decltype(tile)::type>({panel, head}, !panel.offset, side);
    });
    finish_keys(side);
  }
};

template <class T>
void backward(const LineAttentionGrad& g, const EdgeGrads& grads, const Context& context) {
  using A = Acc<T>;
  const LineAttention& p = g.forward;
  const Panels<T> panels(p.value.width);
  Pending<A>* pending = context.scratch<Pending<A>>(num_sides(p) == 2 ? int64_t(p.dst.nnz) * p.heads : 0);
  const auto each_head = [&](int side, auto step) {
    each_stretch<A>(p, context, side, 6 * p.value.width + 64, [&](Sweep<A>& sweep, Range, Range heads) {
      for (int head = heads.begin; head < heads.end; ++head) {
        sweep.recall(head);
        sweep.reweigh(head);
        step(Backward<T>{g, grads, pending, sweep, head});
      }
    });
  };
  if (!pending)
    return each_head(0, [&](const Backward<T>& work) { work.run_queries(panels, 0), work.run_keys(panels, 0); });
  for (const int side : {0, 1}) each_head(side, [&](const Backward<T>& work) { work.run_queries(panels, side); });
  for (const int side : {0, 1})
    each_head(-1, [&](const Backward<T>& work) { work.recall_queries(), work.run_keys(panels, side); });
}

// Sums the score gradients that belong to other vertices.
void finish_scores(const LineAttentionGrad& g, const EdgeGrads& grads, const Context& context) {
  const LineAttention& p = g.forward;
  const auto each_item = [&](Range items, auto step) {
    each_head_vector(p.value.dtype, p.heads, [&](auto vector, int head) {
      for (int item = items.begin; item < items.end; ++item) step(typename decltype(vector)::type{}, item, head);
    });
  };
  parallel_csr(context, p.src, 8 * p.heads, [&](Range vertices, int) {
    each_item(vertices,
              [&](auto zero, int vertex, int head) { via_gradient<decltype(zero)>(g, grads, vertex, head, Solo{}); });
  });
  parallel_rows(context, p.num_edges, 2 * p.heads, [&](Range edges, int) {
    each_item(edges, [&](auto zero, int edge, int head) {
      using V = decltype(zero);
      grads.key_score.store(edge, head, grads.key_score.load<V>(edge, head) + grads.self.load<V>(edge, head));
    });
  });
}

}  // namespace

void line_attention_backward(const LineAttentionGrad& g, const Context& context) {
  const EdgeGrads grads(g, context);
  with_dtype(g.forward.value.dtype, [&](auto type) { backward<typename decltype(type)::type>(g, grads, context); });
  finish_scores(g, grads, context);
  grads.sum_by_relation(g, context);
}

}  // namespace egat
