// The CPU's planning steps. Each struct mirrors the record of the same name in egat_kernels/backends/planners.py.
#pragma once

#include "common/backend.h"

namespace egat {

// Groups that are still to be filled. `key` has `keys` entries.
struct NewGroups : Groups {
  int32_t* facts;
  int keys;
};

// A user's indices, contiguous and unchecked.
struct RawIndex {
  const void* data;
  bool wide;  // they are int64
};

struct Group {
  RawIndex index;
  NewGroups out;
};

struct GroupEdges {
  RawIndex edge_index;
  NewGroups src, dst, edge;
};

struct GroupPairs {
  Groups receivers, relations;
  NewGroups by_pair, by_receiver;
  Index offsets;
};

struct DegreeWeights {
  Groups senders, receivers;
  bool looped, has_loops, symmetric;
  Scalars out;
};

#define EGAT_PLANNERS(X) X(Group) X(GroupEdges) X(GroupPairs) X(DegreeWeights)
EGAT_PLANNERS(EGAT_DECLARE)

void prefer_huge_pages(uintptr_t address, size_t bytes);

}  // namespace egat
