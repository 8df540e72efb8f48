// The line block's traversal. A block takes one head of a run of rows, consecutive in their CSR, with a few lanes for
// each. Their vertices are consecutive too, so their columns form one run of the other CSR, which the block stages in
// shared memory a tile at a time. Many small vertices share a tile, and a large one spans several.
//
// At a hub, a row reads only the chunk of sorted columns in which LeakyReLU's kink falls. Two carries give the rest.
#pragma once

#include "line_columns.cuh"

namespace egat {

// A tile kernel leaves room for two blocks, unless it moves single channels. It then gets 128 registers.
#define EGAT_TILE_BOUNDS(V) __launch_bounds__(V > 1 ? kMaxTileThreads : 512, V > 1 ? 2 : 1)

// This thread's team: its number in the block and among all of the head's teams.
struct TileTask {
  Lanes lanes;
  int head, local, per_block;
  unsigned number;

  __device__ __forceinline__ TileTask(const Layout& layout, int heads)
      : lanes(layout.lanes), local(lanes.number(threadIdx.x)), per_block(lanes.number(blockDim.x)) {
    const Quotient block(blockIdx.x, heads);  // A run's heads are neighbours in the grid, since they share cache lines.
    head = block.rest, number = block.whole * per_block + local;
  }
};

inline int64_t tile_threads(int64_t rows, const Layout& layout, int heads) {
  return ceil_div(rows, tuning.tile_threads / layout.lanes) * heads * tuning.tile_threads;
}

// A row, and the columns that it meets. A team with no row has no columns.
struct Reach {
  int id = -1, edge = -1, vertex = 0;
  float score = 0;
  Range columns{0, 0};
  int slot = -1;  // At a hub, `columns` is the chunk in this slot.

  template <class Rows, class Columns>
  __device__ __forceinline__ void take(const LineAttention& p, int row_id, int head) {
    id = row_id, edge = edge_of(p, id), vertex = Rows::csr(p).index.data[id];
    score = Rows::score(p, id, vertex, head), columns = Columns::csr(p).row(vertex);
  }

  // At a hub, finds the last chunk that starts on the low branch, or else the first.
  template <class Columns>
  __device__ __forceinline__ void narrow(const LineAttention& p, const Columns& side, const Hubs& hubs, int head) {
    const CSR& csr = Columns::csr(p);
    if (!hubs.contains(csr, columns)) return;
    const Range all = columns;
    Range slots = hubs.slots(all);
    while (slots.size() > 1) {
      const int middle = slots.begin + slots.size() / 2;
      const int first = side.order(csr, head, hubs.positions(all, middle).begin);
      if (score + Columns::score(p, first, vertex, head) > 0) slots.end = middle;
      else slots.begin = middle;
    }
    slot = slots.begin, columns = hubs.positions(all, slot);
    columns.end = smaller(columns.end, all.end - Columns::kSetAside);
  }
};

template <class Columns>
struct Tile {
  typename Columns::Column columns[kMaxTileThreads];  // Each thread stages one lane's part of a column.
  Range spans[kMaxTileThreads / kWarp];

  // The least range that covers those of all threads. Every thread must call this, and it is a barrier.
  __device__ __forceinline__ Range cover(Range range) {
    if (range.size() <= 0) range = {INT32_MAX, 0};
    for (int step = kWarp / 2; step > 0; step /= 2)
      range = {smaller(range.begin, __shfl_xor_sync(kWholeWarp, range.begin, step)),
               larger(range.end, __shfl_xor_sync(kWholeWarp, range.end, step))};
    if (threadIdx.x % kWarp == 0) spans[threadIdx.x / kWarp] = range;
    __syncthreads();
    for (unsigned warp = 0; warp < blockDim.x / kWarp; ++warp)
      range = {smaller(range.begin, spans[warp].begin), larger(range.end, spans[warp].end)};
    return range;
  }

  // Calls visit(term, channels) until the terms add up to all of the row's pairs. Every thread must call this.
  // `term_of` makes a column's term.
  template <class T, int V, class TermOf, class Visit>
  __device__ __forceinline__ void traverse(const LineAttention& p, const Columns& side, const Carries& carries,
                                           const TileTask& task, const Slice<V>& slice, const Reach& reach,
                                           TermOf term_of, Visit visit) {
    const CSR& csr = Columns::csr(p);
    bool met_itself = false;
    const auto meet = [&](const typename Columns::Column& column) {
      if (column.edge == reach.edge) met_itself = true;
      else visit(term_of(column), column.row);
    };

    for (Range left = reach.columns;;) {
      const Range span = cover(left);
      if (task.local < span.size()) {
        const int id = side.order(csr, task.head, span.begin + task.local);
        columns[threadIdx.x] = side.template column<T>(p, id, csr.index.data[id], slice);
      }
      __syncthreads();
      if (span.size() <= 0) break;
      for (const int end = smaller(left.end, span.begin + task.per_block); left.begin < end; ++left.begin)
        meet(columns[(left.begin - span.begin) * task.lanes.size + task.lanes.rank]);
      if (span.size() <= task.per_block) break;
    }
    if (reach.slot < 0) return;

    const Range all = csr.row(reach.vertex), slots = carries.hubs.slots(all);
    const auto carry = [&](const SoftmaxState& sum, bool is_high) {
      visit(Term{sum.max_logit + (is_high ? 1 : float(p.slope)) * reach.score, is_high, 1, sum.extra}, sum.row);
    };
#pragma unroll 1
    for (int position = all.end - Columns::kSetAside; position < all.end; ++position)
      meet(side.template column<T>(p, side.order(csr, task.head, position), reach.vertex, slice));
    if (reach.slot > slots.begin) carry(slice.of(carries.low, reach.slot - 1), false);
    if (reach.slot + 1 < slots.end) carry(slice.of(carries.high, reach.slot + 1), true);
    if (met_itself || !meets_itself(p, reach.id)) return;
    // The row's own edge is inside a carry, and is taken out again.
    const auto own = side.template column<T>(p, reach.id, reach.vertex, slice);
    Term term = term_of(own);
    term.factor = -term.factor;
    visit(term, own.row);
  }

  template <class T, int V, class Visit>
  __device__ __forceinline__ void traverse(const LineAttention& p, const Columns& side, const Carries& carries,
                                           const TileTask& task, const Slice<V>& slice, const Reach& reach,
                                           Visit visit) {
    const auto term_of = [&](const typename Columns::Column& column) {
      return column.term(reach.score + column.score, p.slope);
    };
    traverse<T>(p, side, carries, task, slice, reach, term_of, visit);
  }
};

}  // namespace egat
