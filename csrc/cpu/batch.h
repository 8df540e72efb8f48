// A Gather's groups, a few at a time, with their arcs resolved to addresses, so that the inner loop chases no indices.
#pragma once

#include "common/backend.h"

namespace egat {

struct Batch {
  static constexpr int kCapacity = 288;  // arcs, and members
  static constexpr int kSpare = 16;      // entries past the last arc that may be written

  struct Member {
    int row, end;               // the group, and the end of its arcs
    int first_tile, last_tile;  // the rows of `partial` that are added to its sum
  };
  Member members[kCapacity];
  int arc[kCapacity + kSpare];
  const void* x[kCapacity + kSpare];
  int size = 0, arcs = 0;
  void* partial = nullptr;  // [tiles, heads * width] sums, in the accumulation type
  int tile = -1;            // if set, the one member's sum goes to this row of `partial`

  bool has_room(int more_arcs) const { return size < kCapacity && arcs + more_arcs <= kCapacity; }
  void clear() { size = arcs = 0; }
};

// Does a Gather's work for the members. It reads neither `rows` nor `index`.
using BatchRunner = std::function<void(const Gather&, Batch&)>;
BatchRunner batch_runner(const Gather&);

}  // namespace egat
