// An activation and dropout, element by element. V is float or double, or on the CPU a vector of them.
#pragma once

#include "params.h"

namespace egat {

// The normal distribution's cumulative function and density at x.
template <class V>
struct Normal {
  V cdf, pdf;

  EGAT_FN explicit Normal(V x) {
    using A = Lane<V>;
    const V bell = exp_negative(x * x * A(-0.5));
    pdf = bell * A(0.3989422804014327);
    if constexpr (std::is_same_v<A, double>) {
      cdf = x;
      for (unsigned lane = 0; lane < sizeof(V) / sizeof(A); ++lane)
        cdf[lane] = 0.5 * erfc(x[lane] * -0.7071067811865476);
    } else {
      // Abramowitz and Stegun's formula 7.1.26, halved. Its error is below 1e-7.
      const V t = 1.0f / (1.0f + 0.2316419f * larger(x, -x));
      const V tail =
          bell * t * (0.127414796f + t * (-0.142248368f + t * (0.710706871f + t * (-0.726576014f + t * 0.530702715f))));
      cdf = x > 0.0f ? 1.0f - tail : tail;
    }
  }
};

// The activation of x, or if `Backward` its derivative there.
template <bool Backward, class V>
EGAT_FN V activation(Activation kind, V x) {
  const V one = splat<V>(1);
  if (kind == Activation::identity) return Backward ? one : x;
  if (kind == Activation::relu) return x <= V{} ? V{} : Backward ? one : x;
  const Normal<V> normal(x);
  return Backward ? normal.cdf + x * normal.pdf : x * normal.cdf;
}

// A counter-based generator, so that the backward pass needs no stored mask. The reference and Triton mirror it.
class Dropout {
  uint32_t first_key_ = 0, second_key_ = 0;

 public:
  // Without a seed it is not used.
  EGAT_FN Dropout(const Activate& p, int64_t row) {
    if (!p.seed.data) return;
    first_key_ = mix(uint32_t(row) + uint32_t(p.seed.data[0]));
    second_key_ = mix(uint32_t(row) ^ uint32_t(p.seed.data[1]));
  }

  // MurmurHash3's finaliser. U is uint32_t, or a vector of them.
  template <class U>
  static EGAT_FN U mix(U bits) {
    bits = (bits ^ bits >> 16) * 0x85ebca6bu;
    bits = (bits ^ bits >> 13) * 0xc2b2ae35u;
    return bits ^ bits >> 16;
  }

  // A column's 24 random bits. It is dropped if they are below the pass's threshold.
  template <class U>
  EGAT_FN U draw(U column) const {
    return mix((column + first_key_) * 0x9e3779b1u ^ second_key_) >> 8;
  }
};

}  // namespace egat
