// The weights that divide a sum by degrees: GCN's normalisation, and a mean.
#include "cpu_only.h"
#include "parallel.h"
#include "simd.h"

namespace egat {
namespace {

template <class A>
void weigh(const DegreeWeights& call, const Context& context) {
  const DegreeWeights p = call;
  const int nodes = p.dst.num_rows;
  const bool replaces_loops = p.add_self_loops && p.has_loops;
  A* factor = context.scratch<A>(nodes);
  for (int node = 0; node < nodes; ++node) factor[node] = A(p.dst.row(node).size() + p.add_self_loops);
  for (int node = 0; replaces_loops && node < nodes; ++node) {
    int others = 1;
    for (int k = p.dst.rowptr[node]; k < p.dst.rowptr[node + 1]; ++k) others += p.src.index.data[p.dst.perm[k]] != node;
    factor[node] = A(others);
  }
  for (int node = 0; node < nodes; ++node)
    factor[node] = factor[node] > 0 ? 1 / (p.symmetric ? std::sqrt(factor[node]) : factor[node]) : 0;

  parallel_rows(context, p.out.rows, 2, [&](Range edges, int) {
    const int32_t *src = p.src.index.data, *dst = p.dst.index.data;
    const A* of = factor;
    A* out = p.out.row<A>(0);
    if (p.symmetric)
      for (int edge = edges.begin; edge < edges.end; ++edge) out[edge] = of[src[edge]] * of[dst[edge]];
    else
      for (int edge = edges.begin; edge < edges.end; ++edge) out[edge] = of[dst[edge]];
    for (int edge = edges.begin; replaces_loops && edge < std::min(edges.end, p.dst.nnz); ++edge)
      if (src[edge] == dst[edge]) out[edge] = 0;
  });
}

}  // namespace

void degree_weights(const DegreeWeights& p, const Context& context) {
  with_acc(p.out.dtype, [&](auto acc) { weigh<typename decltype(acc)::type>(p, context); });
}

}  // namespace egat
