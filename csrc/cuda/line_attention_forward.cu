// The line block's forward pass: queries are the rows, and keys the columns. The node block's sum of a vertex's keys is
// one more row of that vertex, with given weights.
#include "line_tile.cuh"
#include "spmm.cuh"

namespace egat {
namespace {

// With pooling, vertex v's rows start at rowptr[v] + v, and the first is its sum. This finds a row's vertex.
__device__ __forceinline__ int vertex_of_row(const CSR& queries, int64_t row) {
  Range vertices{0, queries.num_rows + 1};
  while (vertices.size() > 1) {
    const int middle = vertices.begin + vertices.size() / 2;
    if (int64_t(queries.rowptr[middle]) + middle <= row) vertices.begin = middle;
    else vertices.end = middle;
  }
  return vertices.begin;
}

template <class T, int V>
__global__ void EGAT_TILE_BOUNDS(V) forward_kernel(const LineAttention p, const Keys keys, const Order queries,
                                                   const Carries carries, const Layout layout, int side) {
  __shared__ Tile<Keys> tile;
  const TileTask task(layout, p.heads);
  const int head = task.head;
  const float slope = p.slope;

  Reach reach;
  int64_t position = task.number;
  bool pools = false;
  if (p.pooled) {
    const int vertex = vertex_of_row(p.src, task.number);
    const bool is_first = task.number == int64_t(p.src.rowptr[vertex]) + vertex;
    position = is_first || vertex == p.src.num_rows ? p.src.nnz : int64_t(task.number) - vertex - 1;
    pools = is_first && vertex < p.src.num_rows && !carries.hubs.contains(p.dst, p.dst.row(vertex));
    if (pools) reach.vertex = vertex, reach.columns = p.dst.row(vertex);
  }
  if (position < p.src.used())
    if (const int id = queries(p.src, head, position); side_of(p, id) == side) {
      reach.take<Queries, Keys>(p, id, head);
      reach.narrow(p, keys, carries.hubs, head);
    }

  // A query starts from its self term, or on side 1 from what side 0 left.
  const bool is_query = reach.id >= 0, resumes = is_query && side == 1;
  const float self_logit = is_query ? line_logit(self_score<float>(p, reach.edge, head), slope) : 0.0f;
  const float first_max = resumes ? p.softmax.load<float>(max_logit_row(reach.edge), head) : self_logit;
  const float first_total =
      resumes ? p.softmax.load<float>(total_row(reach.edge), head) : exp_negative(self_logit - first_max);
  const auto term_of = [&](const Keys::Column& key) {
    return pools ? Term{0, false, key.pool_weight, 0} : key.term(reach.score + key.score, slope);
  };

  SoftmaxState state;
  for (int panel = 0; panel < layout.panels; ++panel) {
    const Slice<V> slice(layout, p.heads, head, panel, task.lanes.rank);
    const T* start = resumes ? p.out.row<T>(reach.edge) : p.value.row<T>(is_query ? row_of(p, reach.edge) : 0);
    state = {slice.place.load(start, is_query), first_total, first_max};
    state.row.scale(first_total);
    tile.traverse<T>(p, keys, carries, task, slice, reach, term_of,
                     [&](const Term& term, const TileRow& row) { state.add(term, row); });
    state.row.scale(1 / state.extra);
    if (is_query || pools)
      slice.place.store(pools ? p.pooled.row<T>(reach.vertex) : p.out.row<T>(reach.edge), state.row);
  }
  if (!is_query || task.lanes.rank) return;
  p.softmax.store(max_logit_row(reach.edge), head, state.max_logit);
  p.softmax.store(total_row(reach.edge), head, state.extra);
  p.softmax.store(self_weight_row(reach.edge), head, exp_negative(self_logit - state.max_logit) / state.extra);
}

}  // namespace

void line_attention_forward(const LineAttention& p, const Context& context) {
  const SortedHubs sorted = sort_hubs(p, context);
  const Keys keys{sorted.keys};
  spmm_hubs(pooling_of(p), context);

  const Layout layout = tile_layout(p.value);
  LineAttention turn = p;
  with_vector({p.value, p.out, p.pooled}, [&](auto type, auto vector) {
    const Carries carries = carries_of(p, keys, vector, context);
    for (int side = 0; side < num_sides(p); ++side, turn.pooled = {}) {
      const int64_t threads = tile_threads(int64_t(p.src.nnz) + turn.pooled.rows, layout, p.heads);
      launch(context, threads, tuning.tile_threads, EGAT_INSTANCE(forward_kernel), turn, keys, sorted.queries, carries,
             layout, side);
    }
  });
}

}  // namespace egat
