// What an edge contributes to an SpMM. A new kind of score adds a policy here, and the traversals stay as they are.
// The arguments are channels: x is the neighbour's plus the edge's own, and y is the row's.
#pragma once

#include "maths.h"

namespace egat {

// Weighted sums of x, and the dot products x . y. It serves additive and dot-product attention, and aggregation.
template <bool Sums, bool Dots>
struct DotPolicy {
  static constexpr bool kSums = Sums, kDots = Dots, kUsesY = Dots, kUsesAtt = false;
  template <class V>
  static EGAT_FN V message(V x, V, V) {
    return x;
  }
  template <class V>
  static EGAT_FN V scored(V x, V, V) {
    return x;
  }  // The traversal multiplies this by y.
};

// GATv2's score att . LeakyReLU(x + y), or weighted sums of that activation's derivative.
template <bool Sums>
struct Gatv2Policy {
  static constexpr bool kSums = Sums, kDots = !Sums, kUsesY = true, kUsesAtt = !Sums;
  template <class V>
  static EGAT_FN V message(V x, V y, V slope) {
    return leaky_rate(x + y, slope);
  }
  template <class V>
  static EGAT_FN V scored(V x, V y, V slope) {
    return leaky(x + y, slope);
  }  // The traversal multiplies this by att.
};

}  // namespace egat
