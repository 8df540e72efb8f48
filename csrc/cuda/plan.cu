// Planning's two launches, which have PyTorch's sort between them. See egat_kernels/backends/sorted_plan.py.
#include "teams.cuh"

namespace egat {
namespace {

constexpr int kThreads = WholeBlock::size;

struct PlanArgs {
  PlanSort p;
  CSR first, second;  // With a single row of indices, the second has no rows and no edges.

  explicit PlanArgs(const PlanSort& p) : p(p), first(p.plan.csrs.items[0]), second(p.plan.csrs.items[1]) {}

  __device__ __forceinline__ int64_t stride() const { return int64_t(p.blocks) * kThreads; }
  __device__ __forceinline__ int second_base() const { return first.num_rows + 1; }

  // Stores the block's largest `value`.
  __device__ __forceinline__ void report(int column, int value) const {
    for (int step = kWarp / 2; step > 0; step /= 2) value = larger(value, __shfl_xor_sync(kWholeWarp, value, step));
    value = WholeBlock{int(threadIdx.x)}.across_warps(value, [](int a, int b) { return larger(a, b); });
    if (threadIdx.x == 0) p.stats.data[4 * blockIdx.x + column] = value;
  }
};

template <class Int>
__global__ void __launch_bounds__(kThreads) keys_kernel(const PlanArgs args, const Int* index) {
  const int num_edges = args.p.plan.index.columns, nnz = args.first.nnz;
  bool out_of_range = false, has_loops = false;
  const auto write = [&](const CSR& csr, int64_t id, Int row, bool dropped, int32_t* keys, int base) {
    const bool valid = row >= 0 && row < csr.num_rows;
    out_of_range |= !valid;
    csr.index.data[id] = int32_t(row);
    keys[id] = base + (valid && !dropped ? int32_t(row) : csr.num_rows);
  };
  for (int64_t id = thread_index(); id < nnz; id += args.stride()) {
    if (!args.second) {
      write(args.first, id, index[id], false, args.p.keys.data, 0);
      continue;
    }
    // In the flat [2, E] array, an id's source is at the id, reversed or not.
    const bool reversed = id >= num_edges;
    const Int src = index[id], dst = index[reversed ? id - num_edges : id + num_edges];
    has_loops |= src == dst;
    write(args.first, id, src, reversed && src == dst, args.p.keys.data, 0);
    write(args.second, id, dst, reversed && src == dst, args.p.keys.data + nnz, args.second_base());
  }
  for (int64_t node = thread_index(); node < args.p.plan.num_loops; node += args.stride())
    args.first.index.data[nnz + node] = args.second.index.data[nnz + node] = node;
  args.report(0, out_of_range);
  args.report(1, has_loops);
}

// Fills a CSR from its sorted keys, and returns the largest degree that this thread saw.
__device__ __forceinline__ int fill_csr(const PlanArgs& args, const CSR& csr, int offset, int base) {
  const int32_t* keys = args.p.keys.data + offset;
  const auto lower_bound = [&](int low, int key) {
    for (int high = csr.nnz; low < high;) {
      const int middle = low + (high - low) / 2;
      if (keys[middle] < key) low = middle + 1;
      else high = middle;
    }
    return low;
  };
  for (int64_t k = thread_index(); k < csr.nnz; k += args.stride())
    csr.perm[k] = int32_t(args.p.order[offset + k] - offset);
  int max_degree = 0;
  for (int64_t row = thread_index(); row <= csr.num_rows; row += args.stride()) {
    const int begin = csr.rowptr[row] = lower_bound(0, base + row);
    if (row < csr.num_rows) max_degree = larger(max_degree, lower_bound(begin, base + row + 1) - begin);
  }
  return max_degree;
}

__global__ void __launch_bounds__(kThreads) rows_kernel(const PlanArgs args) {
  args.report(2, fill_csr(args, args.first, 0, 0));
  args.report(3, args.second ? fill_csr(args, args.second, args.first.nnz, args.second_base()) : 0);
}

}  // namespace

void plan_keys(const PlanSort& p, const Context& context) {
  with_index(p.plan.index, [&](auto index) {
    using Int = std::decay_t<decltype(*index)>;
    launch(context, int64_t(p.blocks) * kThreads, kThreads, keys_kernel<Int>, PlanArgs(p), index);
  });
}

void plan_rows(const PlanSort& p, const Context& context) {
  launch(context, int64_t(p.blocks) * kThreads, kThreads, rows_kernel, PlanArgs(p));
}

}  // namespace egat
