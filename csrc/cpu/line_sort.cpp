// Sorts each vertex's keys and queries by position, stably, once per head.
#include "parallel.h"
#include "simd.h"

namespace egat {
namespace {

// Up to this many items, counting the smaller ones with vector compares beats a radix sort: it never branches.
constexpr int kMostCounted = 8 * kVectorBytes;

// `key` has room for a whole last vector.
template <class Bits>
void counting_sort(const Bits* key, const int32_t* item, int size, int32_t* out) {
  constexpr int L = kVectorBytes / sizeof(Bits);
  using Signed = std::make_signed_t<Bits>;
  using V = Vector<Signed, L>;
  constexpr Signed flip = Signed(Bits(1) << (8 * sizeof(Bits) - 1));
  const Signed* value = reinterpret_cast<const Signed*>(key);
  V lane{};
  for (int i = 0; i < L; ++i) lane[i] = i;
  for (int first = 0; first < size; first += L) {
    const int last = std::min(size, first + L);
    const V mine = load_lanes<V>(value + first) ^ flip;
    V rank = V{} + first;
    for (int j = 0; j < first; ++j) rank += mine < (value[j] ^ flip);
    for (int j = first; j < last; ++j)
      rank -= (mine > (value[j] ^ flip)) | ((mine == (value[j] ^ flip)) & (lane > Signed(j - first)));
    for (int j = last; j < size; ++j) rank -= mine > (value[j] ^ flip);
    for (int i = first; i < last; ++i) out[rank[i - first]] = item[i];
  }
}

// `key` and `item` have room for twice `size`.
template <class Bits>
void radix_sort(Bits* key, int32_t* item, int size, int32_t* out) {
  constexpr int kDigits = sizeof(Bits);
  int32_t start[kDigits][256] = {};
  for (int i = 0; i < size; ++i)
    for (int digit = 0; digit < kDigits; ++digit) ++start[digit][key[i] >> 8 * digit & 255];
  Bits* next_key = key + size;
  int32_t* next_item = item + size;
  for (int digit = 0; digit < kDigits; ++digit) {
    for (int32_t bin = 0, total = 0; bin < 256; ++bin) total += std::exchange(start[digit][bin], total);
    if (digit == kDigits - 1) next_item = out;
    for (int i = 0; i < size; ++i) {
      const int to = start[digit][key[i] >> 8 * digit & 255]++;
      next_key[to] = key[i];
      next_item[to] = item[i];
    }
    std::swap(key, next_key);
    std::swap(item, next_item);
  }
}

template <class R>
void sort(const LineSort& p, const Context& context) {
  using Bits = decltype(sort_bits(R()));
  const size_t room = 2 * size_t(p.line.longest()) + kVectorBytes;
  Bits* keys = context.scratch<Bits>(room * context.threads);
  int32_t* items = context.scratch<int32_t>(room * context.threads);
  const auto sort_one = [&](int vertex, int head, int thread) {
    const Line line = p.line;
    const Scalars position = p.position;
    Bits* key = keys + room * thread;
    int32_t* item = items + room * thread;
    int size = 0;
    const auto take = [&](const Groups& groups, int base) {
      for (int k = groups.ptr[vertex], end = groups.ptr[vertex + 1]; k < end; ++k, ++size) {
        item[size] = base + groups.arc[k];
        key[size] = sort_bits(position.load<R>(item[size], head));
      }
    };
    take(line.dst, 0);
    take(line.src, line.arcs());
    int32_t* out = p.order.data + head * line.items() + line.start(vertex);
    size <= kMostCounted ? counting_sort(key, item, size, out) : radix_sort(key, item, size, out);
  };
  parallel_vertices(context, p.line, p.position.heads, 32, [&](Range vertices, Range heads, int thread) {
    for (int vertex = vertices.begin; vertex < vertices.end; ++vertex)
      for (int head = heads.begin; head < heads.end; ++head) sort_one(vertex, head, thread);
  });
}

}  // namespace

void run(const LineSort& p, const Context& context) {
  with_real(p.position.dtype, [&](auto real) { sort<typename decltype(real)::type>(p, context); });
}

}  // namespace egat
