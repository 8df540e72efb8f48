// Checks indices and groups arcs by them, with a stable counting sort.
#include <array>

#include "parallel.h"
#include "cpu_only.h"

namespace egat {
namespace {

void count_up(int32_t* to, int begin, int end, int step = 1) {
#pragma omp simd
  for (int i = begin; i < end; ++i) to[i] = i * step;
}

// Sorts the arcs [0, edges) by `index`. Any further ones are their reverses, sorted by `other`, or dropped if loops.
// Each slice of the arcs has a histogram of its own.
template <class Int>
struct Sorter {
  NewGroups out;
  const Int *index, *other;
  int edges, slices;
  size_t stride;    // leaves a cache line between two slices' histograms
  int32_t* counts;  // per slice: one for each group, one for the dropped arcs, and two flags

  Sorter(const NewGroups& out, const Int* index, const Int* other, int edges, int threads, const Context& context)
      : out(out), index(index), other(other), edges(edges),
        slices(std::clamp<int64_t>(out.arcs / std::max<int64_t>(out.count, kGrain / 2), 1, threads)),
        stride(size_t(out.count) + 3 + 16), counts(context.scratch<int32_t>(slices * stride)) {}

  int32_t* histogram(int slice) const { return counts + slice * stride; }
  int32_t& is_outside(int slice) const { return histogram(slice)[out.count + 1]; }
  int32_t& has_loops(int slice) const { return histogram(slice)[out.count + 2]; }

  struct Span {
    int begin, middle, end;  // the reverses start in the middle
  };
  Span span(int64_t slice) const {
    const int begin = out.arcs * slice / slices, end = out.arcs * (slice + 1) / slices;
    return {begin, std::clamp(edges, begin, end), end};
  }

  template <class Fn>
  void each_arc(int slice, Fn fn) const {
    const Sorter s = *this;
    const auto [begin, middle, end] = span(slice);
    for (int arc = begin; arc < middle; ++arc) fn(arc, s.out.key[arc]);
    for (int arc = middle; arc < end; ++arc) fn(arc, s.index[arc - s.edges] == s.out.key[arc] ? s.out.count : s.out.key[arc]);
  }

  void copy_keys(int slice, const Int* from, const Int* against, int count, int32_t* key) const {
    const Int size = out.count;
    Int outside = 0, loops = 0;
#pragma omp simd reduction(| : outside, loops)
    for (int i = 0; i < count; ++i) {
      key[i] = int32_t(from[i]);
      outside |= Int(from[i] < 0) | Int(from[i] >= size);
      loops |= Int(from[i] == against[i]);
    }
    is_outside(slice) |= outside;
    has_loops(slice) |= loops && other;
  }

  void count(int slice) const {
    int32_t* bins = histogram(slice);
    std::fill_n(bins, size_t(out.count) + 3, 0);
    const auto [begin, middle, end] = span(slice);
    if (begin < middle) copy_keys(slice, index + begin, (other ? other : index) + begin, middle - begin, out.key + begin);
    if (middle < end) copy_keys(slice, other + (middle - edges), index + (middle - edges), end - middle, out.key + middle);
    if (!is_outside(slice)) each_arc(slice, [bins](int, int bin) { ++bins[bin]; });
  }

  // Turns the counts into each slice's first position in each group.
  void scan() const {
    const Sorter s = *this;
    int32_t next = 0, longest = 0, outside = 0, loops = 0;
    for (int bin = 0; bin <= s.out.count; ++bin) {
      const int32_t start = s.out.ptr[bin] = next;
      for (int slice = 0; slice < s.slices; ++slice) next += std::exchange(s.histogram(slice)[bin], next);
      if (bin < s.out.count) longest = std::max(longest, next - start);
    }
    for (int slice = 0; slice < slices; ++slice) outside |= is_outside(slice), loops |= has_loops(slice);
    out.facts[0] = outside ? -1 : longest;
    out.facts[1] = loops;
    count_up(out.key + out.arcs, 0, out.keys - out.arcs);
  }

  void place(int slice) const {
    if (out.facts[0] >= 0) each_arc(slice, [cursor = histogram(slice), to = out.arc](int arc, int bin) { to[cursor[bin]++] = arc; });
  }

  void run() const { count(0), scan(), place(0); }
};

template <class Int, size_t Count>
void sort_all(const std::array<Sorter<Int>, Count>& sorters, const Context& context) {
  int slices = 1;
  for (const auto& sorter : sorters) slices = std::max(slices, sorter.slices);
  if (slices == 1) {
    if (4 * int64_t(sorters[0].out.arcs) > kGrain) return parallel_tasks(context, Count, [&](int64_t i, int) { sorters[i].run(); });
    for (const auto& sorter : sorters) sorter.run();
    return;
  }
  const auto each_slice = [&](auto step) {
    parallel_tasks(context, Count * slices, [&](int64_t task, int) {
      if (const auto& sorter = sorters[task / slices]; task % slices < sorter.slices) (sorter.*step)(task % slices);
    });
  };
  each_slice(&Sorter<Int>::count);
  parallel_tasks(context, Count, [&](int64_t i, int) { sorters[i].scan(); });
  each_slice(&Sorter<Int>::place);
}

}  // namespace

void run(const Group& p, const Context& context) {
  with_index(p.index, [&](auto index) {
    sort_all(std::array{Sorter(p.out, index, decltype(index){}, p.out.arcs, context.threads, context)}, context);
  });
}

void run(const GroupEdges& p, const Context& context) {
  const NewGroups edge = p.edge;
  const int edges = edge.count, sides = edge.arcs > edges ? 2 : 1, threads = ceil_div(context.threads, 2);
  with_index(p.edge_index, [&](auto src) {
    const auto dst = src + edges;
    sort_all(std::array{Sorter(p.src, src, dst, edges, threads, context), Sorter(p.dst, dst, src, edges, threads, context)}, context);
  });
  parallel_rows(context, edges, 1, [&](int begin, int end, int) {
    count_up(edge.ptr, begin, end, sides);
    for (int side = 0; side < sides; ++side) count_up(edge.key + side * edges, begin, end);
    if (sides == 1) return count_up(edge.arc, begin, end);
    for (int e = begin; e < end; ++e) edge.arc[2 * e] = e, edge.arc[2 * e + 1] = edges + e;
  });
  edge.ptr[edges] = edge.arcs;
  edge.facts[0] = sides, edge.facts[1] = 0;
}

void run(const GroupPairs& call, const Context& context) {
  const GroupPairs p = call;
  const int arcs = p.receivers.arcs, relations = p.relations.count;
  // Dealing the arcs, in the receivers' order, out to their relations sorts them by both.
  int32_t* cursor = context.scratch<int32_t>(relations);
  std::copy_n(p.relations.ptr, relations, cursor);
  for (int k = 0; k < arcs; ++k) p.by_pair.arc[cursor[p.relations.key[p.receivers.arc[k]]]++] = p.receivers.arc[k];

  int pairs = 0, longest = 0;
  for (int relation = 0; relation < relations; ++relation) {
    p.offsets.data[relation] = pairs;
    for (int k = p.relations.ptr[relation], last = -1; k < p.relations.ptr[relation + 1]; ++k) {
      const int arc = p.by_pair.arc[k], node = p.receivers.key[arc];
      p.by_pair.ptr[pairs] = k, p.by_receiver.key[pairs] = node;  // overwritten, unless a pair starts here
      pairs += node != std::exchange(last, node);
      p.by_pair.key[arc] = pairs - 1;
    }
  }
  p.offsets.data[relations] = pairs;
  std::fill(p.by_pair.ptr + pairs, p.by_pair.ptr + arcs + 1, arcs);
  for (int pair = 0; pair < pairs; ++pair) longest = std::max(longest, p.by_pair.ptr[pair + 1] - p.by_pair.ptr[pair]);
  p.by_pair.facts[0] = longest, p.by_pair.facts[1] = 0;

  Group rows{{p.by_receiver.key, pairs, false}, p.by_receiver};
  rows.out.arcs = rows.out.keys = pairs;
  run(rows, context);
  for (int32_t* padded : {p.by_receiver.key, p.by_receiver.arc}) std::fill(padded + pairs, padded + arcs, 0);
}

}  // namespace egat
