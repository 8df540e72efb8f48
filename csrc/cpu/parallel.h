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
constexpr int kCostPerScore = 32;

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
  } else if (tasks <= context.threads) {  // PyTorch deals rows out like this, so they stay in one core's cache.
#pragma omp parallel for schedule(static) num_threads(context.threads)
    for (int64_t task = 0; task < tasks; ++task) fn(task, thread_number());
  } else {
#pragma omp parallel for schedule(dynamic) num_threads(context.threads)
    for (int64_t task = 0; task < tasks; ++task) fn(task, thread_number());
  }
}

// Calls fn(range, thread) on ranges of [0, count) with about equal work. Rows before r hold `before(r)` edges,
// and each row or edge costs `cost`.
template <class Before, class Fn>
void parallel_ranges(const Context& context, int count, int64_t cost, Before&& before, Fn&& fn) {
  if (count == 0) return;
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
  parallel_tasks(context, tasks,
                 [&](int64_t task, int thread) { fn(Range{boundary(task), boundary(task + 1)}, thread); });
}

template <class Fn>
void parallel_rows(const Context& context, int count, int64_t cost, Fn&& fn) {
  parallel_ranges(context, count, cost, [](int) { return 0; }, fn);
}

inline int max_degree(const CSR& csr) {
  int most = 0;
#pragma omp simd reduction(max : most)
  for (int row = 0; row < csr.num_rows; ++row) most = std::max(most, csr.rowptr[row + 1] - csr.rowptr[row]);
  return most;
}

template <class Fn>
void parallel_csr(const Context& context, const CSR& csr, int64_t cost, Fn&& fn) {
  parallel_ranges(context, csr.num_rows, cost, [&](int row) { return csr.rowptr[row]; }, fn);
}

}  // namespace egat
