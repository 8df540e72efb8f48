// Runs the score-only steps of csrc/common, several heads to a vector.
#include "common/line.h"
#include "common/softmax.h"
#include "parallel.h"
#include "simd.h"

namespace egat {
namespace {

constexpr int kCostPerHead = 32;

// Calls fn(Tag<V>, head) with the widest V that fits, until every head is covered.
template <class R, class Fn>
void each_head_vector(int heads, Fn&& fn) {
  int head = 0;
  if constexpr (std::is_same_v<R, float>) {
    if constexpr (kVectorBytes >= 32)
      for (; head + 8 <= heads; head += 8) fn(Tag<Vector<R, 8>>{}, head);
    for (; head + 4 <= heads; head += 4) fn(Tag<Vector<R, 4>>{}, head);
  }
  for (; head < heads; ++head) fn(Tag<R>{}, head);
}

template <class Call, class Step>
void run_range(const Call& call, int begin, int end, Step step) {
  constexpr int kBlock = 64;  // rows that stay in cache while the heads take turns
  const Call p = call;        // a local copy, which the stores cannot alias
  with_real(output_of(p).dtype, [&](auto real) {
    for (int first = begin; first < end; first += kBlock)
      each_head_vector<typename decltype(real)::type>(output_of(p).heads, [&](auto vector, int head) {
        for (int row = first; row < std::min(end, first + kBlock); ++row) step(p, vector, row, head);
      });
  });
}

template <class Call>
void run_groups(const Call& call, const Context& context) {
  parallel_groups(context, groups_of(call), kCostPerHead * output_of(call).heads, [&](int begin, int end, int) {
    run_range(call, begin, end, [](const Call& p, auto vector, int row, int head) {
      per_group<typename decltype(vector)::type>(p, row, head, Solo{});
    });
  });
}

template <class Call>
void run_elements(const Call& call, const Context& context) {
  parallel_rows(context, count_of(call), kCostPerHead * output_of(call).heads, [&](int begin, int end, int) {
    run_range(call, begin, end, [](const Call& p, auto vector, int row, int head) {
      per_element<typename decltype(vector)::type>(p, row, head);
    });
  });
}

}  // namespace

void run(const Softmax& p, const Context& context) { run_groups(p, context); }
void run(const SoftmaxBackward& p, const Context& context) { run_groups(p, context); }
void run(const TopKeys& p, const Context& context) { run_groups(p, context); }
void run(const LineFactors& p, const Context& context) { run_elements(p, context); }
void run(const LineMerge& p, const Context& context) { run_elements(p, context); }
void run(const LineMergeBackward& p, const Context& context) { run_elements(p, context); }

}  // namespace egat
