// The line block's sort-and-sweep, as far as it touches scores only. docs/algorithm.md derives it.
//
// A thread takes a stretch of vertices, several small ones or one large one, through every step for one head, and then
// for the next, so their rows stay in cache. A vertex's keys are sorted by score. Its top key stands apart, and the
// others' factors are relative to the runner-up. A query's `split` is the first key on its high branch.
#pragma once

#include "common/line_attention.h"
#include "parallel.h"
#include "simd.h"

namespace egat {

// The steps on rows take at most this many keys and as many queries at a time, so that their tables stay in cache.
constexpr int kPiece = 128;

// Sorted keys, and the queries whose splits lie from keys.begin up to and including keys.end.
struct Piece {
  Range keys, queries;
};

// Sorts `scores`, stably, and gives each one's place. `spare` has room for 4 * size scores. See hub_sort.cpp.
template <class A>
void rank_hub_keys(const A* scores, int size, int32_t* rank, void* spare);

// A thread's arrays for one stretch. Keys and queries are numbered from 0 within it.
template <class A>
class Sweep {
  using Signed = std::conditional_t<sizeof(A) == 4, int32_t, int64_t>;

 public:
  // Sizes that cover every stretch of a graph.
  struct Capacity {
    int64_t keys, queries, pieces;
    explicit Capacity(const LineAttention&);
  };
  static size_t bytes(const LineAttention& p, const Capacity& capacity) { return Sweep(p, capacity, nullptr).used_; }
  Sweep(const LineAttention&, const Capacity&, char* memory);

  // Takes the next stretch from the front of `vertices`, with the queries of one side, or with -1 of both.
  Range take_stretch(Range& vertices, int side);

  // A head starts with one of these two. The first sorts if the side is 0, and stores the order; the second reads it.
  void sort(int head, int side);
  void recall(int head);

  // Then one of these gives the queries' weights. The first also finds and stores their softmax's statistics.
  void normalise(int head, int side);
  void reweigh(int head);

  const LineAttention p;
  int num_keys = 0, num_queries = 0, num_pieces = 0;

  // These are by sorted place. `goes_on` is 0 at a top key and else -1. One more entry of `row` points to zeros.
  struct {
    int32_t *id, *goes_on, *top;
    Signed* vertex;
    const void** row;
    A *high, *low;
  } keys;

  struct {
    int32_t *id, *edge, *row;
    int32_t *split, *top,
        *own;  // These are places of keys, and num_keys where there is none. An own key is never the top.
    // The weights: of the sums on each branch, of the top key, of the own key within those sums, and of the self term.
    A *high, *low, *top_weight, *own_weight, *self_weight;
    A *top_score, *self_score;  // Both are before LeakyReLU.
    A* earlier_weight;          // On side 1, this is the weight of what side 0 has summed.
  } queries;

  // Entry k sums the key factors of its vertex from k on, or before k. The top key is in neither.
  A *high_mass, *low_mass;

  Piece* pieces;
  int32_t* by_split;  // The pieces' ranges of queries refer to this list.
  A* carries;         // It has room for 3 * width numbers for each piece, and for two more pieces.
  // The backward pass uses these as it likes.
  A *per_key[6], *per_query[4];
  double* wide_per_key[3];

 private:
  static constexpr int kLanes = kVectorBytes / sizeof(A);
  using V = Vector<A, kLanes>;
  using Mask = Vector<Signed, kLanes>;

  void gather_scores(int head);
  void rank_keys();
  void find_splits();
  void arrange();
  void cut_pieces();
  void load_statistics(int head);
  template <class MaxLogit, class Total>
  void weigh(MaxLogit max_logit_of, Total total_of);

  size_t used_ = 0;
  int first_key_ = 0;  // This is its position in the CSR.
  // These are in the CSR's order. `begin` and `end` bound the keys of the vertex.
  struct {
    int32_t *begin, *rank;
    Signed* bits;
    A* score;
  } unsorted_;
  struct {
    int32_t *position, *begin, *end, *own, *far_end;
    Signed* vertex;
    A *score, *second_score, *own_high, *own_low, *high_mass, *low_mass, *max_logit, *total;
  } query_;
  A *sorted_score_, *second_score_;
  void *zeros_, *spare_;
};

// Running sums over each vertex's sorted keys, one upwards and one downwards. Both are zero at the top key.
template <class A, class In>
void scan_vertices(const Sweep<A>& sweep, const In* up, A* up_sums, const In* down, A* down_sums) {
  using Pair = Vector<double, 2>;  // A hub's sums would lose digits in float.
  using Mask = decltype(Pair{} < Pair{});
  const int32_t* goes_on = sweep.keys.goes_on;
  Pair sums{};
  for (int i = 0, j = sweep.num_keys - 1; j >= 0; ++i, --j) {
    sums = bit_cast<Pair>(bit_cast<Mask>(sums + Pair{up[i], down[j]}) & Mask{goes_on[i], goes_on[j]});
    up_sums[i] = sums[0], down_sums[j] = sums[1];
  }
}

// Calls fn(sweep, vertices, heads) for every stretch, in parallel. Threads share a very large vertex by heads.
template <class A, class Fn>
void each_stretch(const LineAttention& p, const Context& context, int side, int64_t cost, Fn&& fn) {
  constexpr int kShared = 1 << 13;
  const typename Sweep<A>::Capacity capacity(p);
  const size_t bytes = Sweep<A>::bytes(p, capacity);
  char* memory = context.scratch<char>(bytes * context.threads);
  const auto run = [&](Range vertices, Range heads, int thread) {
    Sweep<A> sweep(p, capacity, memory + bytes * thread);
    while (vertices.size()) {
      const Range stretch = sweep.take_stretch(vertices, side);
      fn(sweep, stretch, heads);
    }
  };

  const auto before = [&](int vertex) { return int64_t(p.src.rowptr[vertex]) + p.dst.rowptr[vertex]; };
  const auto is_shared = [&](int vertex) { return before(vertex + 1) - before(vertex) > kShared; };
  const bool any_shared = capacity.keys + capacity.queries > kShared;
  parallel_ranges(context, p.dst.num_rows, p.heads * cost, before, [&](Range vertices, int thread) {
    for (int vertex = vertices.begin; any_shared && vertex < vertices.end; ++vertex)
      if (is_shared(vertex)) run({std::exchange(vertices.begin, vertex + 1), vertex}, {0, p.heads}, thread);
    run(vertices, {0, p.heads}, thread);
  });
  if (!any_shared) return;
  int* shared = context.scratch<int>(2 * int64_t(p.dst.nnz) / kShared + 1);
  int64_t count = 0;
  for (int vertex = 0; vertex < p.dst.num_rows; ++vertex)
    if (is_shared(vertex)) shared[count++] = vertex;
  parallel_tasks(context, count * p.heads, [&](int64_t task, int thread) {
    const int vertex = shared[task / p.heads], head = task % p.heads;
    run({vertex, vertex + 1}, {head, head + 1}, thread);
  });
}

}  // namespace egat
