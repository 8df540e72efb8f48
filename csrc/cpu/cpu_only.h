// The kernels that only the CPU has. Each struct mirrors the record of the same name in egat_kernels/backends/cpu_only.py.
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
  int64_t count;
  bool wide;  // they are int64
};

template <class Fn>
void with_index(const RawIndex& index, Fn&& fn) {
  index.wide ? fn(static_cast<const int64_t*>(index.data)) : fn(static_cast<const int32_t*>(index.data));
}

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

struct UnsortedGcn {
  RawIndex edge_index;
  Features x, out;
  Scalars bias;
  bool looped, reversed, transposed;
};

#define EGAT_CPU_ONLY(X) X(Group) X(GroupEdges) X(GroupPairs) X(DegreeWeights) X(UnsortedGcn)
EGAT_CPU_ONLY(EGAT_DECLARE)

void prefer_huge_pages(uintptr_t address, size_t bytes);

}  // namespace egat
