// An SpMM's rows, a few at a time, with their edges resolved to addresses, so that the inner loop chases no indices.
#pragma once

#include "common/spmm.h"

namespace egat {

struct Batch {
  static constexpr int kCapacity = 288;  // It holds this many edges, and as many rows.
  static constexpr int kSpare = 16;      // This many entries past the last edge may be written.

  struct Member {
    int row, end;  // `end` is the end of its edges.
    Range slots;   // A hub has no edges here. Its sum is that of these rows of `chunk_sums`.
  };
  Member members[kCapacity];
  int edge[kCapacity + kSpare];
  const void* x[kCapacity + kSpare];
  int size = 0, edges = 0;
  void* chunk_sums = nullptr;  // [slots, heads * width], in the accumulation type
  int slot = -1;               // If this is set, the one member is a hub's chunk, and its sum goes to this slot.

  bool has_room(int more_edges) const { return size < kCapacity && edges + more_edges <= kCapacity; }
  void clear() { size = edges = 0; }
};

// Does an SpMM's work for the members. It reads neither `rows` nor `col`.
using BatchRunner = std::function<void(const SpMM&, Batch&)>;
BatchRunner batch_runner(const SpMM&);

}  // namespace egat
