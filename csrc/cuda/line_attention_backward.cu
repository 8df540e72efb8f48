// The line block's backward pass. With weights B, each pair's dot product D = the query's gradient . the key's row, and
// delta = the sum of B * D over a query's pairs, a pair's logit has the gradient B * (D - delta).
//
// The first kernel takes queries as rows, and finds delta and the gradients of their scores. The second takes keys as
// rows, and writes each edge's whole feature gradient once. Both compute D with the same bits, so a query that gives
// one key all its weight yields exact zeros, however large the scores are.
#include "line_tile.cuh"

namespace egat {
namespace {

// A key that leads its vertex's third by more than this could dominate rows, so it meets a hub's queries one by one.
constexpr float kDominantLead = 2.0f;

struct Workspace {
  EdgeGrads grads;
  float* delta;                   // [edges, parts]
  BranchSums<float>* first_side;  // [edges, parts], if the graph is undirected
};

template <class T, int V>
__global__ void EGAT_TILE_BOUNDS(V)
    queries_kernel(const LineAttentionGrad g, const Keys keys, const Order queries, const Carries carries,
                   const Workspace work, const Layout layout, int side) {
  __shared__ Tile<Keys> tile;
  const LineAttention& p = g.forward;
  const TileTask task(layout, p.heads);
  const int head = task.head;
  const float slope = p.slope;

  Reach reach;
  if (task.number < unsigned(p.src.used()))
    if (const int id = queries(p.src, head, task.number); side_of(p, id) == side) {
      reach.take<Queries, Keys>(p, id, head);
      reach.narrow(p, keys, carries.hubs, head);
    }
  const int edge = reach.edge;
  const bool is_query = reach.id >= 0, finishes = is_query && is_last_side(p, reach.id);
  const float max_logit = is_query ? p.softmax.load<float>(max_logit_row(edge), head) : 0.0f;
  const float inverse_total = is_query ? 1 / p.softmax.load<float>(total_row(edge), head) : 0.0f;

  float grad_pair = 0, grad_first_pair = 0, grad_self = 0;
  for (int panel = 0; panel < layout.panels; ++panel) {
    const Slice<V> slice(layout, p.heads, head, panel, task.lanes.rank);
    const TileRow grad = slice.place.load(g.grad_out.row<T>(is_query ? edge : 0), is_query);
    const float self_dot = grad.dot(slice.place.load(p.value.row<T>(finishes ? row_of(p, edge) : 0), finishes));
    BranchSums<float> sums{};
    tile.traverse<T>(p, keys, carries, task, slice, reach, [&](const Term& term, const TileRow& key) {
      const float weight = term.factor * exp_negative(term.logit - max_logit) * inverse_total, dot = grad.dot(key);
      if (term.is_high) sums.high_mass += weight * term.extra, sums.high_dot += weight * dot;
      else sums.low_mass += weight * term.extra, sums.low_dot += weight * dot;
    });
    if (!finishes) {
      if (is_query) slice.of(work.first_side, edge) = sums;
      continue;
    }
    const BranchSums<float> first = side ? slice.of(work.first_side, edge) : BranchSums<float>{};
    const float self_weight = p.softmax.load<float>(self_weight_row(edge), head);
    const float delta = slice.of(work.delta, edge) = self_weight * self_dot + sums.dot() + first.dot();
    grad_pair += sums.grad(delta, slope), grad_self += self_weight * (self_dot - delta);
    if (side) grad_first_pair += first.grad(delta, slope);
  }
  if (!finishes) return;
  grad_pair = task.lanes.sum(grad_pair), grad_first_pair = side ? task.lanes.sum(grad_first_pair) : 0.0f;
  grad_self = task.lanes.sum(grad_self) * leaky_rate(self_score<float>(p, edge, head), slope);
  if (task.lanes.rank) return;
  work.grads.pair.store(reach.id, head, grad_pair);
  if (side) work.grads.pair.store(edge, head, grad_first_pair);
  work.grads.self.store(edge, head, grad_self);
  work.grads.query_score.store(edge, head, grad_pair + grad_first_pair + grad_self);
}

__device__ __forceinline__ float third_key_score(const LineAttention& p, const Order& order, const Hubs& hubs,
                                                 int vertex, int head) {
  const Range keys = p.dst.row(vertex);
  if (hubs.contains(p.dst, keys)) return Keys::score(p, order(p.dst, head, keys.end - 3), vertex, head);
  float first = lowest<float>(), second = first, third = first;
  for (int k = keys.begin; k < keys.end; ++k) {
    const float score = Keys::score(p, p.dst.perm[k], vertex, head);
    third = larger(third, smaller(score, second)), second = larger(second, smaller(score, first)),
    first = larger(first, score);
  }
  return third;
}

// The blocks from `tile_blocks` on sum the vertices' score gradients instead, with `via_lanes` lanes for each.
template <class T, int V>
__global__ void EGAT_TILE_BOUNDS(V)
    keys_kernel(const LineAttentionGrad g, const Queries queries, const Order keys, const Carries carries,
                const EdgeGrads grads, const Layout layout, int side, int64_t tile_blocks, int via_lanes) {
  __shared__ Tile<Queries> tile;
  const LineAttention& p = g.forward;
  if (blockIdx.x >= tile_blocks) {
    const Lanes lanes(via_lanes);
    const Quotient task(lanes.number(thread_index() - tile_blocks * blockDim.x), p.heads);
    if (task.whole < p.dst.num_rows) via_gradient<float>(g, grads, task.whole, task.rest, lanes);
    return;
  }
  const TileTask task(layout, p.heads);
  const int head = task.head;
  const float slope = p.slope;

  Reach reach;
  int first_of_vertex = -1;  // This is the block's first team with a key of the same vertex.
  if (task.number < unsigned(p.dst.used())) {
    const int id = keys(p.dst, head, task.number);
    const int vertex = reach.vertex = p.dst.index.data[id];
    first_of_vertex = larger(0, task.local - (int(task.number) - p.dst.rowptr[vertex]));
    if (side_of(p, id) == side) reach.take<Keys, Queries>(p, id, head);
    if (carries.hubs.contains(p.src, reach.columns) &&
        !(reach.score > third_key_score(p, keys, carries.hubs, vertex, head) + kDominantLead))
      reach.narrow(p, queries, carries.hubs, head);
  }
  const int edge = reach.edge;
  const bool is_key = reach.id >= 0;

  float grad_score = 0;
  for (int panel = 0; panel < layout.panels; ++panel) {
    const Slice<V> slice(layout, p.heads, head, panel, task.lanes.rank);
    const TileRow key = slice.place.load(p.value.row<T>(is_key ? row_of(p, edge) : 0), is_key);
    // It starts from the self term, or on side 1 from what side 0 wrote.
    TileRow sum = slice.place.load((side ? grads.value : g.grad_out).template row<T>(is_key ? edge : 0), is_key);
    if (is_key && !side) sum.scale(p.softmax.load<float>(self_weight_row(edge), head));

    if (g.grad_pooled) {
      __syncthreads();  // The last panel's columns have been read.
      if (first_of_vertex == task.local)
        tile.columns[threadIdx.x].row = slice.place.load(g.grad_pooled.row<T>(reach.vertex));
      __syncthreads();
      if (is_key) {
        const TileRow& grad_pooled = tile.columns[first_of_vertex * task.lanes.size + task.lanes.rank].row;
        sum.add(grad_pooled, p.pool_weight.load<float>(reach.id, head));
        const float dot = task.lanes.sum(key.dot(grad_pooled));
        if (!task.lanes.rank)
          g.grad_pool_weight.store(reach.id, head,
                                   dot + (panel ? g.grad_pool_weight.load<float>(reach.id, head) : 0.0f));
      }
    }
    tile.traverse<T>(p, queries, carries, task, slice, reach, [&](const Term& term, const TileRow& grad) {
      const float weight = term.factor * exp_negative(term.logit);
      sum.add(grad, weight);
      grad_score += (term.is_high ? weight : slope * weight) * (grad.dot(key) - term.extra);
    });
    if (is_key) slice.place.store(grads.value.row<T>(edge), sum);
  }
  if (!is_key) return;
  grad_score = task.lanes.sum(grad_score);
  if (task.lanes.rank) return;
  grads.key_score.store(edge, head,
                        grad_score + (side ? grads.key_score : grads.self).template load<float>(edge, head));
}

}  // namespace

void line_attention_backward(const LineAttentionGrad& g, const Context& context) {
  const LineAttention& p = g.forward;
  const Layout layout = tile_layout(p.value);
  const int sides = num_sides(p), block = tuning.tile_threads;
  const int64_t parts = int64_t(p.num_edges) * p.heads * layout.panels * layout.lanes;
  const int64_t threads = tile_threads(p.dst.nnz, layout, p.heads);
  const Workspace work{EdgeGrads(g, context), context.scratch<float>(parts),
                       context.scratch<BranchSums<float>>(sides == 2 ? parts : 0)};
  const SortedHubs sorted = sort_hubs(p, context);
  const Keys keys{sorted.keys};
  const Queries queries{sorted.queries, g.grad_out, work.delta};

  with_vector({p.value, g.grad_out, g.grad_pooled, work.grads.value}, [&](auto type, auto vector) {
    Carries carries = carries_of(p, keys, vector, context);
    for (int side = 0; side < sides; ++side)
      launch(context, threads, block, EGAT_INSTANCE(queries_kernel), g, keys, sorted.queries, carries, work, layout,
             side);

    carries = carries_of(p, queries, vector, context);
    const int via_lanes = sorted.keys.sorted || sorted.queries.sorted ? 16 : 4;
    for (int side = 0; side < sides; ++side) {
      const int64_t via_threads = side ? 0 : int64_t(p.dst.num_rows) * p.heads * via_lanes;
      launch(context, threads + via_threads, block, EGAT_INSTANCE(keys_kernel), g, queries, sorted.keys, carries,
             work.grads, layout, side, threads / block, via_lanes);
    }
  });
  work.grads.sum_by_relation(g, context);
}

}  // namespace egat
