// Groups edges by the (relation, destination) pairs that occur.
#include <algorithm>

#include "cpu_only.h"

namespace egat {

void plan_pairs(const PlanPairs& call, const Context& context) {
  const PlanPairs p = call;
  const CSR &edges = p.edges_by_pair, &pairs = p.pairs_by_dst;
  const int nnz = p.dst.nnz, relations = p.relation.num_rows;
  // Dealing the edges, in their destinations' order, out to their relations sorts them by both.
  int32_t* cursor = context.scratch<int32_t>(relations);
  std::copy_n(p.relation.rowptr, relations, cursor);
  for (int k = 0; k < nnz; ++k) edges.perm[cursor[p.relation.index.data[p.dst.perm[k]]]++] = p.dst.perm[k];

  int count = 0;
  for (int relation = 0; relation < relations; ++relation) {
    p.offsets.data[relation] = count;
    for (int k = p.relation.rowptr[relation], last = -1; k < p.relation.rowptr[relation + 1]; ++k) {
      const int edge = edges.perm[k], node = p.dst.index.data[edge];
      edges.rowptr[count] = k, pairs.index.data[count] = node;  // These are overwritten, unless a pair starts here.
      count += node != std::exchange(last, node);
      edges.index.data[edge] = count - 1;
    }
  }
  p.offsets.data[relations] = count;
  std::fill(edges.rowptr + count, edges.rowptr + nnz + 1, nnz);

  Plan by_dst{{pairs.index.data, 1, count, false}};
  by_dst.csrs.push_back({pairs.index, pairs.rowptr, pairs.perm, pairs.num_rows, count});
  plan(by_dst, context);
  for (int32_t* padded : {pairs.index.data, pairs.perm}) std::fill(padded + count, padded + nnz, 0);
}

}  // namespace egat
