// Checks indices and builds their CSRs, with a stable counting sort.
#include <array>
#include <numeric>

#include "cpu_only.h"
#include "parallel.h"

namespace egat {
namespace {

// Sorts the edges by `index`. Any ids beyond them are their reverses, which are sorted by `other`, or dropped if loops.
// Each slice of the ids has a histogram of its own.
template <class Int>
struct Sorter {
  CSR out;
  const Int *index, *other;
  bool is_sorted;
  int edges, slices;
  size_t stride;    // It leaves a cache line between two slices' histograms.
  int32_t* counts;  // A slice has one for each row, one for the dropped ids, and two flags.

  Sorter(const CSR& out, const Int* index, const Int* other, bool is_sorted, int edges, int threads,
         const Context& context)
      : out(out),
        index(index),
        other(other),
        is_sorted(is_sorted),
        edges(edges),
        slices(std::clamp<int64_t>(out.nnz / std::max<int64_t>(out.num_rows, kGrain / 2), 1, threads)),
        stride(size_t(out.num_rows) + 3 + 16),
        counts(context.scratch<int32_t>(slices * stride)) {}

  int32_t* histogram(int slice) const { return counts + slice * stride; }
  // After scan(), the first slice's flags stand for all.
  int32_t& out_of_range(int slice = 0) const { return histogram(slice)[out.num_rows + 1]; }
  int32_t& has_loops(int slice = 0) const { return histogram(slice)[out.num_rows + 2]; }

  struct Span {
    int begin, middle, end;  // The reverses start in the middle.
  };
  Span span(int64_t slice) const {
    const int begin = out.nnz * slice / slices, end = out.nnz * (slice + 1) / slices;
    return {begin, std::clamp(edges, begin, end), end};
  }

  template <class Fn>
  void each_id(int slice, Fn fn) const {
    const Sorter s = *this;
    const int32_t* row = s.out.index.data;
    const auto [begin, middle, end] = span(slice);
    for (int id = begin; id < middle; ++id) fn(id, row[id]);
    for (int id = middle; id < end; ++id) fn(id, s.index[id - s.edges] == row[id] ? s.out.num_rows : row[id]);
  }

  void copy_rows(int slice, const Int* from, const Int* against, int count, int32_t* row) const {
    const Int size = out.num_rows;
    Int outside = 0, loops = 0;
#pragma omp simd reduction(| : outside, loops)
    for (int i = 0; i < count; ++i) {
      row[i] = int32_t(from[i]);
      outside |= Int(from[i] < 0) | Int(from[i] >= size);
      loops |= Int(from[i] == against[i]);
    }
    out_of_range(slice) |= outside;
    has_loops(slice) |= loops && other;
  }

  void count(int slice) const {
    int32_t* bins = histogram(slice);
    std::fill_n(bins, size_t(out.num_rows) + 3, 0);
    const auto [begin, middle, end] = span(slice);
    if (begin < middle)
      copy_rows(slice, index + begin, (other ? other : index) + begin, middle - begin, out.index.data + begin);
    if (middle < end)
      copy_rows(slice, other + (middle - edges), index + (middle - edges), end - middle, out.index.data + middle);
    if (!out_of_range(slice)) each_id(slice, [bins](int, int bin) { ++bins[bin]; });
  }

  // Turns the counts into each slice's first position in each row.
  void scan() {
    const Sorter s = *this;
    int32_t next = 0, max_degree = 0;
    for (int bin = 0; bin <= s.out.num_rows; ++bin) {
      const int32_t start = s.out.rowptr[bin] = next;
      for (int slice = 0; slice < s.slices; ++slice) next += std::exchange(s.histogram(slice)[bin], next);
      if (bin < s.out.num_rows) max_degree = std::max(max_degree, next - start);
    }
    for (int slice = 1; slice < slices; ++slice) out_of_range() |= out_of_range(slice), has_loops() |= has_loops(slice);
    out.max_degree = max_degree;
  }

  void place(int slice) const {
    if (is_sorted) std::iota(out.perm + span(slice).begin, out.perm + span(slice).end, span(slice).begin);
    else if (!out_of_range())
      each_id(slice, [cursor = histogram(slice), perm = out.perm](int id, int bin) { perm[cursor[bin]++] = id; });
  }

  void run() { count(0), scan(), place(0); }
};

template <class Int, size_t Count>
PlanStats sort_all(std::array<Sorter<Int>, Count> sorters, const Context& context) {
  int slices = 1;
  for (const auto& sorter : sorters) slices = std::max(slices, sorter.slices);
  const auto each_slice = [&](auto step) {
    parallel_tasks(context, Count * slices, [&](int64_t task, int) {
      if (const auto& sorter = sorters[task / slices]; task % slices < sorter.slices) (sorter.*step)(task % slices);
    });
  };
  if (slices > 1) {
    each_slice(&Sorter<Int>::count);
    parallel_tasks(context, Count, [&](int64_t i, int) { sorters[i].scan(); });
    each_slice(&Sorter<Int>::place);
  } else if (4 * int64_t(sorters[0].out.nnz) > kGrain) {
    parallel_tasks(context, Count, [&](int64_t i, int) { sorters[i].run(); });
  } else {
    for (auto& sorter : sorters) sorter.run();
  }

  PlanStats stats{true};
  for (const auto& sorter : sorters) {
    stats.valid &= !sorter.out_of_range(), stats.has_loops |= sorter.has_loops();
    stats.max_degrees.push_back(sorter.out.max_degree);
  }
  return stats;
}

}  // namespace

PlanStats plan(const Plan& p, const Context& context) {
  for (const CSR& csr : p.csrs) {
    int32_t* loops = csr.index.data + csr.nnz;
#pragma omp simd
    for (int node = 0; node < p.num_loops; ++node) loops[node] = node;
  }
  const CSR* csrs = p.csrs.items;
  const int edges = p.index.columns, threads = ceil_div(context.threads, p.csrs.size);
  PlanStats stats;
  with_index(p.index, [&](auto src) {
    const decltype(src) dst = p.csrs.size == 2 ? src + edges : nullptr;
    const auto by = [&](int row, auto index, auto other) {
      return Sorter(csrs[row], index, other, row == p.sorted_row, edges, threads, context);
    };
    stats = p.csrs.size == 2 ? sort_all(std::array{by(0, src, dst), by(1, dst, src)}, context)
                             : sort_all(std::array{by(0, src, dst)}, context);
  });
  return stats;
}

}  // namespace egat
