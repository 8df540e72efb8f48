// An SpMM's work on one head of one row, by a team of lanes. With four heads of 50 channels, a warp takes a vertex.
#pragma once

#include "common/hubs.h"
#include "common/spmm.h"
#include "fragment.cuh"

namespace egat {

constexpr int kRowThreads = 128;
constexpr int kRowChannels = 8;  // per lane

inline Layout row_layout(const Features& features) { return Layout(features.width, kRowChannels, kWarp); }
inline Hubs sum_hubs() { return {tuning.hub_degree, std::min(tuning.sum_chunk, tuning.hub_degree)}; }

// The row or slot, and the head, of this thread's team.
struct RowTask {
  Lanes lanes;
  int64_t number;
  int head;

  __device__ __forceinline__ RowTask(const Layout& layout, int heads) : lanes(layout.lanes) {
    const Quotient task(lanes.number(thread_index()), heads);
    number = task.whole, head = task.rest;
  }
};

// An SpMM whose hubs are done but for adding up their chunks' sums, which are [slots, heads * width].
struct PreparedSpMM {
  SpMM p;
  Hubs hubs;
  float* chunk_sums;
};

// Launches the hubs' chunks, if there may be any. See hub_sums.cu.
PreparedSpMM prepare_hubs(const SpMM&, const Context&);
// Writes only the hubs' rows of a weighted sum.
void spmm_hubs(const SpMM&, const Context&);

template <class Policy>
__device__ __forceinline__ Fragment<kRowChannels> start_of(int count) {
  Fragment<kRowChannels> total;
#pragma unroll
  for (int i = 0; i < kRowChannels; ++i) total.channel[i] = count > 0 ? Policy::kStart : 0.0f;
  return total;
}

// Walks the given positions of a row, then its virtual loop if `with_loop`. It stores the dots, and returns the sum.
template <class T, int V, class Policy>
__device__ __forceinline__ Fragment<kRowChannels> walk_edges(const SpMM& p, const RowTask& task, int row,
                                                             Range positions, bool with_loop, const Layout& layout,
                                                             int panel) {
  using Row = Fragment<kRowChannels>;
  constexpr int kInFlight = V == 1 ? 2 : 4;  // This many rows are requested before the first is used.
  const Place<kRowChannels, V> place(layout, task.head, panel, task.lanes.rank);
  const int count = positions.size() + with_loop;
  const float slope = p.slope;
  Row sum = start_of<Policy>(count), y{}, att{};
  if constexpr (Policy::kUsesY) y = place.load(p.y.row<T>(row), count > 0);
  if constexpr (Policy::kUsesAtt) att = place.load(p.att.row<float>(0));

  for (int first = 0; first < count; first += kInFlight) {
    int edge[kInFlight];
    Row x[kInFlight];
    float weight[kInFlight];
#pragma unroll
    for (int j = 0; j < kInFlight; ++j)
      edge[j] = first + j < positions.size() ? p.rows.perm[positions.begin + first + j] : p.rows.nnz + row;
#pragma unroll
    for (int j = 0; j < kInFlight; ++j) {
      const bool exists = first + j < count;
      x[j] = place.load(p.x.row<T>(exists ? p.col(edge[j]) : 0), exists);
      weight[j] = Policy::kSums && exists && p.weight ? p.weight.load<float>(edge[j], task.head) : 1.0f;
    }
#pragma unroll
    for (int j = 0; j < kInFlight; ++j) {
      if (first + j >= count) break;
      if constexpr (Policy::kIsGate) {
        const Row z = place.load(p.z.row<T>(p.z_row(edge[j])));
#pragma unroll
        for (int i = 0; i < kRowChannels; ++i)
          x[j].channel[i] = Policy::gated(x[j].channel[i], y.channel[i], z.channel[i]);
        if (p.terms) {
          Row term = x[j];
          term.scale(weight[j]);
          place.store(p.terms.row<T>(edge[j]), term);
        }
      } else if (p.z) {
        x[j].add(place.load(p.z.row<T>(p.z_row(edge[j]))), 1.0f);
      }
      float dot = 0;
#pragma unroll
      for (int i = 0; i < kRowChannels; ++i) {
        if (Policy::kSums)
          sum.channel[i] =
              Policy::combine(sum.channel[i], weight[j] * Policy::message(x[j].channel[i], y.channel[i], slope));
        if (Policy::kDots)
          dot += Policy::scored(x[j].channel[i], y.channel[i], slope) * (Policy::kUsesAtt ? att : y).channel[i];
      }
      if constexpr (Policy::kDots) {
        dot = task.lanes.sum(dot);
        if (task.lanes.rank == 0)
          p.dots.store(edge[j], task.head,
                       dot + (panel || p.accumulate_dots ? p.dots.load<float>(edge[j], task.head) : 0.0f));
      }
    }
  }
  return sum;
}

template <class T, int V, class Policy = BasePolicy>
__device__ __forceinline__ void add_chunk_sums(const PreparedSpMM& step, const RowTask& task, int row,
                                               const Layout& layout) {
  const Range slots = step.hubs.slots(step.p.rows.row(row));
  for (int panel = 0; panel < layout.panels; ++panel) {
    const Place<kRowChannels, V> place(layout, task.head, panel, task.lanes.rank);
    auto sum = start_of<Policy>(slots.size());
#pragma unroll 4
    for (int slot = slots.begin; slot < slots.end; ++slot) {
      const auto part = place.load(step.chunk_sums + slot * step.p.x.row_size());
#pragma unroll
      for (int i = 0; i < kRowChannels; ++i) sum.channel[i] = Policy::combine(sum.channel[i], part.channel[i]);
    }
    place.store(step.p.out.row<T>(row), sum);
  }
}

template <class T, int V, class Policy>
__device__ __forceinline__ void spmm_row(const PreparedSpMM& step, const RowTask& task, const Layout& layout) {
  const SpMM& p = step.p;
  const int row = task.number;
  const Range positions = p.rows.row(row);
  if (step.hubs.contains(p.rows, positions)) {
    if constexpr (Policy::kSums) add_chunk_sums<T, V, Policy>(step, task, row, layout);
    return;
  }
  for (int panel = 0; panel < layout.panels; ++panel) {
    const auto sum = walk_edges<T, V, Policy>(p, task, row, positions, row < p.num_loops, layout, panel);
    if constexpr (Policy::kSums)
      Place<kRowChannels, V>(layout, task.head, panel, task.lanes.rank).store(p.out.row<T>(row), sum);
  }
}

}  // namespace egat
