// The weights that divide a sum by degrees: GCN's normalisation, and a mean.
#include "parallel.h"
#include "cpu_only.h"
#include "simd.h"

namespace egat {
namespace {

template <class R>
void weigh(const DegreeWeights& call, const Context& context) {
  const DegreeWeights p = call;
  const Groups &from = p.senders, &to = p.receivers;
  const bool replaces = p.looped && p.has_loops;
  R* factor = context.scratch<R>(to.count);
  for (int node = 0; node < to.count; ++node) factor[node] = R(to.ptr[node + 1] - to.ptr[node] + p.looped);
  for (int node = 0; replaces && node < to.count; ++node) {
    int others = 1;
    for (int k = to.ptr[node]; k < to.ptr[node + 1]; ++k) others += from.key[to.arc[k]] != node;
    factor[node] = R(others);
  }
  for (int node = 0; node < to.count; ++node)
    factor[node] = factor[node] > 0 ? 1 / (p.symmetric ? std::sqrt(factor[node]) : factor[node]) : 0;

  parallel_rows(context, p.out.rows, 2, [&](int begin, int end, int) {
    const int32_t *sender = from.key, *receiver = to.key;
    const R* of = factor;
    R* out = p.out.at<R>(0, 0);
    if (p.symmetric)
      for (int arc = begin; arc < end; ++arc) out[arc] = of[sender[arc]] * of[receiver[arc]];
    else
      for (int arc = begin; arc < end; ++arc) out[arc] = of[receiver[arc]];
    for (int arc = begin; replaces && arc < std::min(end, to.arcs); ++arc)
      if (sender[arc] == receiver[arc]) out[arc] = 0;
  });
}

}  // namespace

void run(const DegreeWeights& p, const Context& context) {
  with_real(p.out.dtype, [&](auto real) { weigh<typename decltype(real)::type>(p, context); });
}

}  // namespace egat
