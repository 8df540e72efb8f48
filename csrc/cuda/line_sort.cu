// Sorts every vertex's items at once, a thread per item and head. Each pass merges neighbouring sorted runs: an item's
// new place is the number of smaller items in them. Small vertices finish in the first pass, whose runs are single items.
#include "launch.cuh"

namespace egat {
namespace {

constexpr int kBlock = 256;

// The position's bits above the item's number: all distinct, so the result is stable and free of races.
using Key = unsigned long long;

__global__ void __launch_bounds__(kBlock) keys_kernel(const LineSort p, Key* keys, int32_t* owner) {
  const Line& line = p.line;
  const int64_t slot = thread_index();
  if (slot >= line.items()) return;
  const bool query = slot >= line.arcs();
  const int k = line.arc_of(slot);
  if (k >= line.dst.ptr[line.dst.count]) return;  // a dropped arc
  const int item = query ? line.arcs() + line.src.arc[k] : line.dst.arc[k], vertex = line.vertex_of(item);
  const int place = k + (query ? line.dst.ptr[vertex + 1] : line.src.ptr[vertex]);
  owner[place] = vertex;
  for (int head = 0; head < p.position.heads; ++head)
    keys[head * line.items() + place] = Key(sort_bits(p.position.load<float>(item, head))) << 32 | unsigned(item);
}

__global__ void __launch_bounds__(kBlock)
merge_kernel(const LineSort p, const int32_t* __restrict__ owner, const Key* __restrict__ from, Key* __restrict__ to, int run, int merged) {
  const Line& line = p.line;
  const Quotient task(thread_index(), line.items());
  const int place = task.rest;
  if (task.whole >= p.position.heads || place >= line.start(line.dst.count)) return;
  const int begin = line.start(owner[place]), size = line.start(owner[place] + 1) - begin;
  if (run > 1 && size <= run) return;  // finished in an earlier pass

  const int64_t base = task.whole * line.items() + begin;
  const Key* keys = from + base;
  const Key mine = keys[place - begin];
  const int first = (place - begin) / merged * merged, last = first + smaller(merged, size - first);
  int rank = first;
  if (run == 1) {
#pragma unroll 4
    for (int i = first; i < last; ++i) rank += keys[i] < mine;
  } else {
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
  }
  if (size <= merged) p.order.data[base + rank] = int32_t(mine & 0xffffffffu);
  else to[base + rank] = mine;
}

}  // namespace

void run(const LineSort& p, const Context& context) {
  const int64_t items = p.line.items(), count = items * p.position.heads;
  const int longest = p.line.longest();
  int32_t* owner = context.scratch<int32_t>(items);
  Key* from = context.scratch<Key>(count);
  Key* to = context.scratch<Key>(longest > tuning.sort_run ? count : 0);
  launch(context, items, kBlock, keys_kernel, p, from, owner);
  for (int run = 1; run < longest || run == 1;) {
    const int merged = run == 1 ? tuning.sort_run : std::min<int64_t>(int64_t(run) * tuning.sort_fan, longest);
    launch(context, count, kBlock, merge_kernel, p, owner, from, to, run, merged);
    std::swap(from, to);
    run = merged;
  }
}

}  // namespace egat
