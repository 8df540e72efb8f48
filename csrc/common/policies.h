// What an edge contributes to an SpMM. A new kind of message adds a policy here, and the traversals stay as they are.
// The arguments are channels: x is the neighbour's, z the edge's and y the row's. Except at a gate, x has z added.
#pragma once

#include "maths.h"

namespace egat {

// A policy overrides what it changes. Such as it is, it sums x.
struct BasePolicy {
  static constexpr bool kSums = true, kDots = false, kUsesY = false, kUsesAtt = false, kIsGate = false;
  static constexpr bool kHasHeads = false;  // Without this, the CPU compiles no code that takes several at once.
  static constexpr float kStart = 0;        // A row with no edges gives 0, whatever this is.
  template <class V>
  static EGAT_FN V message(V x, V, V) {
    return x;
  }
  // The traversal multiplies this by y, or by att, for an edge's dot product.
  template <class V>
  static EGAT_FN V scored(V x, V, V) {
    return x;
  }
  template <class V>
  static EGAT_FN V combine(V total, V message) {
    return total + message;
  }
};

// Weighted sums of x, and the dot products x . y. It serves additive and dot-product attention, and aggregation.
template <bool Sums, bool Dots>
struct DotPolicy : BasePolicy {
  static constexpr bool kSums = Sums, kDots = Dots, kUsesY = Dots, kHasHeads = true;
};

// GATv2's score att . LeakyReLU(x + y), or weighted sums of that activation's derivative.
template <bool Sums>
struct Gatv2Policy : BasePolicy {
  static constexpr bool kSums = Sums, kDots = !Sums, kUsesY = true, kUsesAtt = !Sums, kHasHeads = true;
  template <class V>
  static EGAT_FN V message(V x, V y, V slope) {
    return leaky_rate(x + y, slope);
  }
  template <class V>
  static EGAT_FN V scored(V x, V y, V slope) {
    return leaky(x + y, slope);
  }
};

// GINE's message. NaN stays NaN.
struct ReluPolicy : BasePolicy {
  template <class V>
  static EGAT_FN V message(V x, V, V) {
    return x < V{} ? V{} : x;
  }
};

// The gradient x, where ReLU(y + z) let the message through.
struct ReluGradPolicy : BasePolicy {
  static constexpr bool kUsesY = true, kIsGate = true;
  template <class V>
  static EGAT_FN V gated(V x, V y, V z) {
    return y + z <= V{} ? V{} : x;
  }
};

// The largest x, or NaN if there is one.
struct MaxPolicy : BasePolicy {
  static constexpr float kStart = -INFINITY;
  template <class V>
  static EGAT_FN V combine(V total, V message) {
    return message != message ? message : larger(total, message);
  }
};

// How many messages x equal their row's maximum y.
struct TiesPolicy : BasePolicy {
  static constexpr bool kUsesY = true;
  template <class V>
  static EGAT_FN V message(V x, V y, V) {
    return x == y ? splat<V>(1) : V{};
  }
};

// The gradient x, where the message y was the maximum z.
struct MaxGradPolicy : BasePolicy {
  static constexpr bool kUsesY = true, kIsGate = true;
  template <class V>
  static EGAT_FN V gated(V x, V y, V z) {
    return y == z ? x : V{};
  }
};

}  // namespace egat
