// Planning: a stable counting sort of arcs by key.
#include "parallel.h"

namespace egat {

void run(const Group& p, const Context& context) {
  // Each thread counts a slice of the arcs in a histogram of its own, as long as those stay smaller than the arcs.
  const size_t bins = size_t(p.count) + 1;
  const int slices = std::clamp<int64_t>(p.arcs / std::max<int64_t>(bins, kGrain / 2), 1, context.threads);
  int32_t* counts = context.scratch<int32_t>(slices * bins);
  const int32_t* key = p.key.data;
  const auto edge = [&](int64_t slice) { return int(p.arcs * slice / slices); };

  parallel_tasks(context, slices, [&](int64_t slice, int) {
    int32_t* count = counts + slice * bins;
    std::fill_n(count, bins, 0);
    for (int arc = edge(slice), end = edge(slice + 1); arc < end; ++arc) ++count[key[arc]];
  });
  int32_t next = 0;
  for (size_t bin = 0; bin < bins; ++bin) {
    p.ptr.data[bin] = next;
    for (int slice = 0; slice < slices; ++slice) next += std::exchange(counts[slice * bins + bin], next);
  }
  parallel_tasks(context, slices, [&](int64_t slice, int) {
    int32_t* cursor = counts + slice * bins;
    for (int arc = edge(slice), end = edge(slice + 1); arc < end; ++arc) p.arc.data[cursor[key[arc]]++] = arc;
  });
}

}  // namespace egat
