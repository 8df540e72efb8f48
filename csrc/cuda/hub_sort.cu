// Sorts each hub's keys, and its queries, by score, with a thread per edge and head. Each pass merges neighbouring
// sorted runs: an edge's new place is the number of smaller edges in them. The first pass's runs are single edges.
#include "line_columns.cuh"

namespace egat {
namespace {

constexpr int kBlock = 256;

// The score's bits above the edge's id. All are distinct, so the result is stable and free of races.
using SortKey = unsigned long long;

// The buffers of the keys' or of the queries' sort. Each is [heads, nnz], and null if that CSR has no hubs.
struct Sort {
  int32_t* order;
  SortKey *from, *to;
};

// This thread's position and head, and the row there if that is a hub.
struct SortTask {
  int position, head, vertex = 0;
  bool exists;
  Range hub{0, 0};

  __device__ __forceinline__ SortTask(const CSR& csr, const Hubs& hubs, const Sort& sort, int heads) {
    const Quotient task(thread_index(), csr.nnz);
    position = task.rest, head = task.whole, exists = sort.order && task.whole < heads && position < csr.used();
    if (!exists) return;
    vertex = csr.row_at(position);
    if (hubs.contains(csr, csr.row(vertex))) hub = csr.row(vertex);
  }
};

template <class Side>
__device__ __forceinline__ void start(const LineAttention& p, const Hubs& hubs, const Sort& sort) {
  const CSR& csr = Side::csr(p);
  const SortTask task(csr, hubs, sort, p.heads);
  if (!task.exists) return;
  const int id = csr.perm[task.position];
  if (task.hub.size())
    sort.from[thread_index()] = SortKey(sort_bits(Side::score(p, id, task.vertex, task.head))) << 32 | unsigned(id);
  else sort.order[thread_index()] = id;
}

__device__ __forceinline__ void merge(const CSR& csr, const Hubs& hubs, const Sort& sort, int heads, int run,
                                      int merged) {
  const SortTask task(csr, hubs, sort, heads);
  const int size = task.hub.size();
  if (size <= run) return;  // It is no hub, or an earlier pass has finished it.

  const int64_t base = int64_t(task.head) * csr.nnz + task.hub.begin;
  const SortKey *keys = sort.from + base, mine = sort.from[thread_index()];
  const int first = (task.position - task.hub.begin) / merged * merged, last = first + smaller(merged, size - first);
  int rank = first;
  for (int start = first, count; start < last; start += count) {
    count = smaller(run, last - start);
    int low = 0, high = count;
    while (low < high) {
      const int middle = (low + high) / 2;
      if (keys[start + middle] < mine) low = middle + 1;
      else high = middle;
    }
    rank += low;
  }
  if (size <= merged) sort.order[base + rank] = int32_t(mine & 0xffffffffu);
  else sort.to[base + rank] = mine;
}

__global__ void __launch_bounds__(kBlock)
    start_kernel(const LineAttention p, const Hubs hubs, const Sort keys, const Sort queries) {
  start<Keys>(p, hubs, keys);
  start<Queries>(p, hubs, queries);
}

__global__ void __launch_bounds__(kBlock)
    merge_kernel(const LineAttention p, const Hubs hubs, const Sort keys, const Sort queries, int run, int merged) {
  merge(p.dst, hubs, keys, p.heads, run, merged);
  merge(p.src, hubs, queries, p.heads, run, merged);
}

}  // namespace

SortedHubs sort_hubs(const LineAttention& p, const Context& context) {
  const Hubs hubs = sweep_hubs();
  const int64_t count = int64_t(p.dst.nnz) * p.heads;
  const auto buffers = [&](const CSR& csr) {
    const int64_t size = hubs.num_slots(csr) ? count : 0;
    return Sort{context.scratch<int32_t>(size), context.scratch<SortKey>(size), context.scratch<SortKey>(size)};
  };
  Sort keys = buffers(p.dst), queries = buffers(p.src);
  if (!keys.order && !queries.order) return {};

  launch(context, count, kBlock, start_kernel, p, hubs, keys, queries);
  const int max_degree = std::min(std::max(p.src.max_degree, p.dst.max_degree), p.dst.nnz);
  for (int run = 1, merged; run < max_degree; run = merged) {
    merged = run == 1 ? tuning.sort_run : std::min<int64_t>(int64_t(run) * tuning.sort_fan, max_degree);
    launch(context, count, kBlock, merge_kernel, p, hubs, keys, queries, run, merged);
    std::swap(keys.from, keys.to), std::swap(queries.from, queries.to);
  }
  return {{keys.order}, {queries.order}};
}

}  // namespace egat
