// Planning: checks the indices and sorts the arcs by them, with a stable counting sort.
#include <numeric>

#include "parallel.h"

namespace egat {
namespace {

template <class Int>
void group(const Group& p, const Context& context) {
  // Each thread counts a slice of the arcs in a histogram of its own, as long as those stay smaller than the arcs.
  const size_t bins = size_t(p.count) + 1;
  const int slices = std::clamp<int64_t>(p.arcs / std::max<int64_t>(bins, kGrain / 2), 1, context.threads);
  int32_t* counts = context.scratch<int32_t>(slices * (bins + 2));
  int32_t *outside = counts + slices * bins, *loops = outside + slices, *key = p.key.data;
  const Int *index = static_cast<const Int*>(p.index), *other = static_cast<const Int*>(p.other);
  const auto edge = [&](int64_t slice) { return int(p.arcs * slice / slices); };
  const int size = p.count, droppable = p.droppable;
  const auto bin_of = [=](int arc) { return arc >= droppable && index[arc] == other[arc] ? size : key[arc]; };

  parallel_tasks(context, slices, [&](int64_t slice, int) {
    int32_t* count = counts + slice * bins;
    std::fill_n(count, bins, 0);
    bool bad = false, loop = false;
    for (int arc = edge(slice), end = edge(slice + 1); arc < end; ++arc) {
      const Int value = index[arc];
      if ((bad = value < 0 || value >= size)) break;
      key[arc] = int32_t(value);
      loop |= other && other[arc] == value;
      ++count[bin_of(arc)];
    }
    outside[slice] = bad, loops[slice] = loop;
  });
  p.facts[0] = -std::count(outside, outside + slices, 1);
  p.facts[1] = std::count(loops, loops + slices, 1) > 0;
  if (p.facts[0] < 0) return;

  int32_t next = 0, longest = 0;
  for (size_t bin = 0; bin < bins; ++bin) {
    if (bin > 0) longest = std::max(longest, next - p.ptr.data[bin - 1]);
    p.ptr.data[bin] = next;
    for (int slice = 0; slice < slices; ++slice) next += std::exchange(counts[slice * bins + bin], next);
  }
  p.facts[0] = longest;
  parallel_tasks(context, slices, [&](int64_t slice, int) {
    int32_t* cursor = counts + slice * bins;
    for (int arc = edge(slice), end = edge(slice + 1); arc < end; ++arc) p.arc.data[cursor[bin_of(arc)]++] = arc;
  });
  std::iota(key + p.arcs, key + p.keys, 0);
}

}  // namespace

void run(const Group& p, const Context& context) { p.wide ? group<int64_t>(p, context) : group<int32_t>(p, context); }

}  // namespace egat
