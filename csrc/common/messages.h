// What an arc contributes in a Gather. A new kind of layer adds a policy here; the traversals stay as they are.
// The arguments are channels of the arc's source operand x, its group's y, its own z, and the attention vector.
#pragma once

#include "backend.h"

namespace egat {

// Weighted sums and dot products: EGAT, GAT, GCN, RGCN, QA-GNN.
template <bool Sums, bool Dots>
struct Linear {
  static constexpr bool kSums = Sums, kDots = Dots, kGated = false;
  template <class V>
  static EGAT_FN V message(V x, V, V) { return x; }
  template <class V>
  static EGAT_FN V scored(V x, V, V) { return x; }  // multiplied by y
};

// GATv2: the score att . LeakyReLU(x + y), and its derivative. The traversal has added z to x.
template <bool Sums>
struct Gated {
  static constexpr bool kSums = Sums, kDots = !Sums, kGated = true;
  template <class V>
  static EGAT_FN V message(V x, V y, V slope) { return leaky_rate(x + y, slope); }
  template <class V>
  static EGAT_FN V scored(V x, V y, V slope) { return leaky(x + y, slope); }  // multiplied by att
};

template <class Fn>
void with_message(const Gather& p, Fn&& fn) {
  if (!p.out && !p.dots) return;  // both are empty
  if (p.gated) return p.out ? fn(Tag<Gated<true>>{}) : fn(Tag<Gated<false>>{});
  if (!p.dots) return fn(Tag<Linear<true, false>>{});
  return p.out ? fn(Tag<Linear<true, true>>{}) : fn(Tag<Linear<false, true>>{});
}

}  // namespace egat
