// Work sharing. Every sum has a fixed order, so results do not depend on the number of threads.
#pragma once

#include <algorithm>

#ifdef _OPENMP
#include <omp.h>
#endif

#include "common/backend.h"

namespace egat {

// About ten microseconds of work, in elements touched: less is not worth handing to a thread.
constexpr int64_t kGrain = 1 << 15;

inline int thread_number() {
#ifdef _OPENMP
  return omp_get_thread_num();
#else
  return 0;
#endif
}

// Calls fn(task, thread) for every task. `fn` must not throw.
template <class Fn>
void parallel_tasks(const Context& context, int64_t tasks, Fn&& fn) {
  if (context.threads == 1 || tasks <= 1) {
    for (int64_t task = 0; task < tasks; ++task) fn(task, 0);
  } else if (tasks <= context.threads) {  // as PyTorch deals rows out, so that they stay in one core's cache
#pragma omp parallel for schedule(static) num_threads(context.threads)
    for (int64_t task = 0; task < tasks; ++task) fn(task, thread_number());
  } else {
#pragma omp parallel for schedule(dynamic) num_threads(context.threads)
    for (int64_t task = 0; task < tasks; ++task) fn(task, thread_number());
  }
}

// Calls fn(begin, end, thread) on ranges of [0, count) with about equal work. Rows before r hold `before(r)` arcs,
// and each row or arc costs `cost`.
template <class Before, class Fn>
void parallel_ranges(const Context& context, int count, int64_t cost, Before&& before, Fn&& fn) {
  const int64_t total = int64_t(before(count)) + count;
  // A job that fits in cache gets one range per thread; a larger one gets more, for balance.
  const int64_t grains = total * cost / kGrain, per_thread = context.threads > 1 && grains > 256 ? 16 : 1;
  const int64_t tasks = std::clamp<int64_t>(grains, 1, per_thread * context.threads);
  const auto boundary = [&](int64_t task) {
    int low = 0, high = count;
    while (low < high) {
      const int middle = low + (high - low) / 2;
      if (int64_t(before(middle)) + middle < total * task / tasks) low = middle + 1;
      else high = middle;
    }
    return low;
  };
  parallel_tasks(context, tasks, [&](int64_t task, int thread) { fn(boundary(task), boundary(task + 1), thread); });
}

template <class Fn>
void parallel_rows(const Context& context, int count, int64_t cost, Fn&& fn) {
  parallel_ranges(context, count, cost, [](int) { return 0; }, fn);
}

template <class Fn>
void parallel_groups(const Context& context, const Groups& groups, int64_t cost, Fn&& fn) {
  parallel_ranges(context, groups.count, cost, [&](int row) { return groups.ptr[row]; }, fn);
}

struct Range {
  int begin, end;
};

// Calls fn(vertices, heads, thread) until every pair is covered. A hub's heads go to different threads.
template <class Fn>
void parallel_vertices(const Context& context, const Line& line, int heads, int64_t cost, Fn&& fn) {
  constexpr int kHub = 1 << 13;
  const auto is_hub = [&](int vertex) { return line.start(vertex + 1) - line.start(vertex) > kHub; };
  const auto before = [&](int vertex) { return line.start(vertex); };
  parallel_ranges(context, line.dst.count, heads * cost, before, [&](int begin, int end, int thread) {
    for (int vertex = begin; line.longest() > kHub && vertex < end; ++vertex)
      if (is_hub(vertex)) fn(Range{std::exchange(begin, vertex + 1), vertex}, Range{0, heads}, thread);
    fn(Range{begin, end}, Range{0, heads}, thread);
  });
  if (line.longest() <= kHub) return;
  int* hubs = context.scratch<int>(line.items() / kHub + 1);
  int64_t count = 0;
  for (int vertex = 0; vertex < line.dst.count; ++vertex)
    if (is_hub(vertex)) hubs[count++] = vertex;
  parallel_tasks(context, count * heads, [&](int64_t task, int thread) {
    const int vertex = hubs[task / heads], head = task % heads;
    fn(Range{vertex, vertex + 1}, Range{head, head + 1}, thread);
  });
}

}  // namespace egat
