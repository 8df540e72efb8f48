// Runs the score-only steps of csrc/common: a thread per element, a few lanes per short group, a block per long one.
#include "common/line.h"
#include "common/softmax.h"
#include "launch.cuh"

namespace egat {
namespace {

constexpr int kBlock = 256;

struct WholeBlock {
  static constexpr int size = kBlock;
  int rank;

  // Every thread combines the warps' results in the same order, so all get the same bits.
  template <class V, class Combine>
  __device__ __forceinline__ V across_warps(V value, Combine combine) const {
    __shared__ V results[kBlock / kWarp];
    __syncthreads();  // the previous reduction has been read
    if (rank % kWarp == 0) results[rank / kWarp] = value;
    __syncthreads();
    value = results[0];
#pragma unroll
    for (int warp = 1; warp < kBlock / kWarp; ++warp) value = combine(value, results[warp]);
    return value;
  }
  template <class V>
  __device__ __forceinline__ V sum(V value) const {
    return across_warps(Lanes(kWarp).sum(value), [](V a, V b) { return a + b; });
  }
  __device__ __forceinline__ float max(float value) const {
    return across_warps(Lanes(kWarp).max(value), [](float a, float b) { return larger(a, b); });
  }
};

// A group of `tile` arcs or more covers a multiple of `tile`; the first such position names its blocks. So long
// groups need no list, and they come first in the grid because they take longest.
template <class Call>
__global__ void __launch_bounds__(kBlock, 1) groups_kernel(const Call p, int64_t long_blocks, int tile, int lanes_per_head) {
  const Groups& groups = groups_of(p);
  const int heads = output_of(p).heads;
  if (blockIdx.x < long_blocks) {
    const Quotient task(blockIdx.x, heads);
    const int position = task.whole * tile;
    if (position >= groups.ptr[groups.count]) return;
    const int row = groups.key[groups.arc[position]], begin = groups.ptr[row];
    if (groups.ptr[row + 1] - begin >= tile && position - begin < tile)
      per_group<float>(p, row, task.rest, WholeBlock{int(threadIdx.x)});
    return;
  }
  const Lanes lanes(lanes_per_head);
  const Quotient task(lanes.number(thread_index() - long_blocks * kBlock), heads);
  if (task.whole < groups.count && groups.ptr[task.whole + 1] - groups.ptr[task.whole] < tile)
    per_group<float>(p, task.whole, task.rest, lanes);
}

template <class Call>
__global__ void __launch_bounds__(kBlock, 1) elements_kernel(const Call p) {
  const Quotient task(thread_index(), output_of(p).heads);
  if (task.whole < count_of(p)) per_element<float>(p, task.whole, task.rest);
}

template <class Call>
void run_groups(const Call& p, const Context& context) {
  const Groups& groups = groups_of(p);
  const int tile = tuning.long_group, lanes = tuning.group_lanes;
  const int64_t heads = output_of(p).heads, long_blocks = groups.longest >= tile ? ceil_div(groups.arcs, tile) * heads : 0;
  launch(context, long_blocks * kBlock + groups.count * heads * lanes, kBlock, groups_kernel<Call>, p, long_blocks, tile, lanes);
}

template <class Call>
void run_elements(const Call& p, const Context& context) {
  launch(context, int64_t(count_of(p)) * output_of(p).heads, kBlock, elements_kernel<Call>, p);
}

}  // namespace

void run(const Softmax& p, const Context& context) { run_groups(p, context); }
void run(const SoftmaxBackward& p, const Context& context) { run_groups(p, context); }
void run(const TopKeys& p, const Context& context) { run_groups(p, context); }
void run(const LineFactors& p, const Context& context) { run_elements(p, context); }
void run(const LineMerge& p, const Context& context) { run_elements(p, context); }
void run(const LineMergeBackward& p, const Context& context) { run_elements(p, context); }

}  // namespace egat
