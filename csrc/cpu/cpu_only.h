// The kernels that only the CPU has. The structs mirror the records of egat_kernels/backends/cpu_only.py.
#pragma once

#include "common/backend.h"

namespace egat {

struct PlanStats {
  bool valid, has_loops;
  Few<int> max_degrees;
};

struct PlanPairs {
  CSR dst, relation, edges_by_pair, pairs_by_dst;
  Index offsets;
};

struct DegreeWeights {
  CSR src, dst;
  bool add_self_loops, has_loops, symmetric;
  Features out;
};

struct UnsortedGcn {
  RawIndex edge_index;
  Features x, out;
  Scalars bias;
  bool add_self_loops, reversed, transposed;
};

PlanStats plan(const Plan&, const Context&);
void plan_pairs(const PlanPairs&, const Context&);
void degree_weights(const DegreeWeights&, const Context&);
void unsorted_gcn(const UnsortedGcn&, const Context&);
void prefer_huge_pages(uintptr_t address, size_t bytes);

}  // namespace egat
