// Ranks a large vertex's keys by score, with a stable radix sort on the scores' bits.
#include "sweep.h"

namespace egat {

template <class A>
void rank_hub_keys(const A* scores, int size, int32_t* rank, void* spare) {
  using Bits = decltype(sort_bits(A()));
  constexpr int kDigits = sizeof(Bits);
  Bits *bits = static_cast<Bits*>(spare), *next_bits = bits + size;
  int32_t *keys = reinterpret_cast<int32_t*>(next_bits + size), *next_keys = keys + size;
  int32_t start[kDigits][256] = {};
  for (int k = 0; k < size; ++k) {
    bits[k] = sort_bits(scores[k]), keys[k] = k;
    for (int digit = 0; digit < kDigits; ++digit) ++start[digit][bits[k] >> 8 * digit & 255];
  }
  for (int digit = 0; digit < kDigits; ++digit) {
    for (int32_t bin = 0, total = 0; bin < 256; ++bin) total += std::exchange(start[digit][bin], total);
    for (int k = 0; k < size; ++k) {
      const int to = start[digit][bits[k] >> 8 * digit & 255]++;
      if (digit == kDigits - 1) rank[keys[k]] = to;
      else next_bits[to] = bits[k], next_keys[to] = keys[k];
    }
    std::swap(bits, next_bits), std::swap(keys, next_keys);
  }
}

template void rank_hub_keys(const float*, int, int32_t*, void*);
template void rank_hub_keys(const double*, int, int32_t*, void*);

}  // namespace egat
