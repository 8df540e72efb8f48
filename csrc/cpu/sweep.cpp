#include "sweep.h"

#include <limits>

namespace egat {
namespace {

constexpr int kStretch = 64;  // Small vertices are taken together up to this many keys, or queries.
// Up to this many keys, counting the smaller ones with vector compares beats sorting, because it never branches.
constexpr int kMostCounted = std::max(kPiece, 4 * kVectorBytes);

}  // namespace

template <class A>
Sweep<A>::Capacity::Capacity(const LineAttention& p)
    : keys(std::max(max_degree(p.dst), kStretch)),
      queries(std::max(max_degree(p.src), kStretch)),
      pieces(keys / kPiece + queries / kPiece + 1) {}

template <class A>
Sweep<A>::Sweep(const LineAttention& p, const Capacity& capacity, char* memory) : p(p) {
  // Loops over vectors run past an array's end, so each has room for one more vector.
  const auto carve = [&](int64_t count, auto*&... arrays) {
    const auto one = [&](auto*& array) {
      array = reinterpret_cast<std::decay_t<decltype(array)>>(reinterpret_cast<uintptr_t>(memory) + used_);
      used_ += ceil_div<size_t>((count + 1 + kLanes) * sizeof(*array), 64) * 64;
    };
    (one(arrays), ...);
  };
  carve(capacity.keys, keys.id, keys.goes_on, keys.row, keys.high, keys.low, high_mass, low_mass, sorted_score_,
        second_score_);
  carve(capacity.keys, unsorted_.begin, keys.top, unsorted_.rank, keys.vertex, unsorted_.bits, unsorted_.score);
  carve(capacity.queries, queries.id, queries.edge, queries.split, queries.top, queries.own, queries.high, queries.low,
        by_split);
  carve(capacity.queries, queries.top_weight, queries.own_weight, queries.self_weight, queries.top_score,
        queries.self_score);
  carve(capacity.queries, queries.earlier_weight, query_.position, queries.row, query_.begin, query_.end, query_.own);
  carve(capacity.queries, query_.far_end, query_.vertex, query_.score, query_.second_score, query_.own_high,
        query_.own_low);
  carve(capacity.queries, query_.high_mass, query_.low_mass, query_.max_logit, query_.total);
  for (A*& array : per_key) carve(capacity.keys, array);
  for (double*& array : wide_per_key) carve(capacity.keys, array);
  for (A*& array : per_query) carve(capacity.queries, array);
  carve(capacity.pieces, pieces);
  carve(capacity.pieces > 1 ? 3 * (capacity.pieces + 2) * p.value.width : 0, carries);
  A *zeros, *spare;
  carve(p.value.row_size(), zeros);
  carve(4 * capacity.keys, spare);
  zeros_ = zeros, spare_ = spare;
  if (memory) std::fill_n(zeros, p.value.row_size(), A(0));
}

template <class A>
Range Sweep<A>::take_stretch(Range& vertices, int side) {
  const int32_t *key_ptr = p.dst.rowptr, *query_ptr = p.src.rowptr;
  const int first = vertices.begin;
  int end = first + 1;
  while (end < vertices.end && key_ptr[end + 1] - key_ptr[first] <= kStretch &&
         query_ptr[end + 1] - query_ptr[first] <= kStretch)
    ++end;
  vertices.begin = end;

  first_key_ = key_ptr[first], num_keys = key_ptr[end] - first_key_;
  const int32_t* key_ids = p.dst.perm + first_key_;
  for (int k = 0; k < num_keys; ++k) {
    const int vertex = p.dst.index.data[key_ids[k]];
    keys.vertex[k] = vertex, unsorted_.begin[k] = key_ptr[vertex] - first_key_,
    keys.top[k] = key_ptr[vertex + 1] - 1 - first_key_;
    __builtin_prefetch(p.key_score.at<A>(row_of(p, edge_of(p, key_ids[k])), 0));
  }
  for (int k = 0; k < num_keys; ++k) keys.goes_on[k] = -(k < keys.top[k]);
  keys.row[num_keys] = zeros_;

  int q = 0;
  for (int position = query_ptr[first]; position < query_ptr[end]; ++position) {
    const int id = p.src.perm[position], edge = edge_of(p, id), vertex = p.src.index.data[id],
              far_end = p.dst.index.data[id];
    if (side >= 0 && side_of(p, id) != side) continue;
    const int begin = key_ptr[vertex] - first_key_, keys_end = key_ptr[vertex + 1] - first_key_;
    queries.id[q] = id, queries.edge[q] = edge, queries.top[q] = begin < keys_end ? keys_end - 1 : num_keys;
    query_.position[q] = position, queries.row[q] = row_of(p, edge), query_.vertex[q] = vertex,
    query_.far_end[q] = far_end;
    query_.begin[q] = begin, query_.end[q] = keys_end, query_.own[q] = -1;
    if (meets_itself(p, id)) {
      const int key_id = vertex == far_end ? id : id == edge ? edge + p.num_edges : edge;
      query_.own[q] = std::lower_bound(key_ids + begin, key_ids + keys_end, key_id) - key_ids;
    }
    __builtin_prefetch(p.query_score.at<A>(queries.row[q], 0));
    __builtin_prefetch(p.key_score.at<A>(queries.row[q], 0));
    __builtin_prefetch(p.via_score.at<A>(far_end, 0));
    __builtin_prefetch(p.softmax.at<A>(max_logit_row(edge), 0));
    ++q;
  }
  num_queries = q;
  return {first, end};
}

template <class A>
void Sweep<A>::gather_scores(int head) {
  const LineAttention in = p;
  const int32_t* key_ids = in.dst.perm + first_key_;
  for (int k = 0; k < num_keys; ++k)
    unsorted_.score[k] = in.key_score.load<A>(row_of(in, edge_of(in, key_ids[k])), head);
  for (int q = 0; q < num_queries; ++q) {
    const A score = in.query_score.load<A>(queries.row[q], head), via = in.via_score.load<A>(query_.vertex[q], head);
    query_.score[q] = score + via;
    queries.self_score[q] = self_score(in, score, in.key_score.load<A>(queries.row[q], head), via,
                                       in.via_score.load<A>(query_.far_end[q], head));
  }
}

// A key's rank is its place among its vertex's keys.
template <class A>
void Sweep<A>::rank_keys() {
  if (num_keys > kMostCounted) return rank_hub_keys(unsorted_.score, num_keys, unsorted_.rank, spare_);
  Signed *bits = unsorted_.bits, *vertex = keys.vertex;
  for (int k = 0; k < num_keys; ++k)
    bits[k] = Signed(sort_bits(unsorted_.score[k])) ^ std::numeric_limits<Signed>::min();
  Mask lane{};
  for (int i = 0; i < kLanes; ++i) lane[i] = i;
  for (int first = 0; first < num_keys; first += kLanes) {
    const Mask mine = load_lanes<Mask>(bits + first), my_vertex = load_lanes<Mask>(vertex + first),
               number = lane + first;
    Mask rank{};
    for (int k = unsorted_.begin[first], last = keys.top[std::min(num_keys, first + kLanes) - 1]; k <= last; ++k)
      rank = (my_vertex == vertex[k]) & ((mine > bits[k]) | ((mine == bits[k]) & (number > k))) ? rank + 1 : rank;
    store_lanes(unsorted_.rank + first, __builtin_convertvector(rank, Vector<int32_t, kLanes>));
  }
}

// It leaves in `split` the number of the vertex's keys that are on the query's low branch.
template <class A>
void Sweep<A>::find_splits() {
  if (num_keys > kMostCounted) {
    for (int k = 0; k < num_keys; ++k) sorted_score_[unsorted_.rank[k]] = unsorted_.score[k];
    // The queries' binary searches advance together, so that their loads overlap.
    std::fill_n(queries.split, num_queries, 0);
    for (int step = 1 << (31 - __builtin_clz(num_keys)); step; step /= 2)
      for (int q = 0; q < num_queries; ++q) {
        const int next = std::min(queries.split[q] + step, num_keys);
        queries.split[q] = query_.score[q] + sorted_score_[next - 1] > 0 ? queries.split[q] : next;
      }
    return;
  }
  for (int first = 0; first < num_queries; first += kLanes) {
    const V mine = load_lanes<V>(query_.score + first);
    const Mask my_vertex = load_lanes<Mask>(query_.vertex + first);
    Mask count{};
    for (int k = query_.begin[first], end = query_.end[std::min(num_queries, first + kLanes) - 1]; k < end; ++k)
      count = (my_vertex == keys.vertex[k]) & ~(mine + unsorted_.score[k] > 0) ? count + 1 : count;
    store_lanes(queries.split + first, __builtin_convertvector(count, Vector<int32_t, kLanes>));
  }
}

template <class A>
void Sweep<A>::sort(int head, int side) {
  gather_scores(head);
  int32_t *ranks = p.order.data + int64_t(head) * p.dst.nnz + first_key_,
          *splits = p.order.data + int64_t(p.heads + head) * p.dst.nnz;
  if (side == 0) rank_keys(), std::copy_n(unsorted_.rank, num_keys, ranks);
  else std::copy_n(ranks, num_keys, unsorted_.rank);
  find_splits();
  for (int q = 0; q < num_queries; ++q) splits[query_.position[q]] = queries.split[q];
  arrange();
}

template <class A>
void Sweep<A>::recall(int head) {
  gather_scores(head);
  const int32_t* splits = p.order.data + int64_t(p.heads + head) * p.dst.nnz;
  std::copy_n(p.order.data + int64_t(head) * p.dst.nnz + first_key_, num_keys, unsorted_.rank);
  for (int q = 0; q < num_queries; ++q) queries.split[q] = splits[query_.position[q]];
  arrange();
}

// From the ranks and counts to the sorted keys with their factors, and each query's places among them.
template <class A>
void Sweep<A>::arrange() {
  const int size = num_keys, element = bytes_of(p.value.dtype);
  const int32_t* key_ids = p.dst.perm + first_key_;
  for (int k = 0; k < size; ++k) {
    const int place = unsorted_.begin[k] + unsorted_.rank[k], id = key_ids[k];
    keys.id[place] = id, sorted_score_[place] = unsorted_.score[k];
    keys.row[place] = static_cast<const char*>(p.value.data) + row_of(p, edge_of(p, id)) * p.value.stride * element;
  }
  for (int k = 0; k < size; ++k) second_score_[k] = sorted_score_[std::max(keys.top[k] - 1, unsorted_.begin[k])];
  const V slope = splat<V>(p.slope);
  for (int k = 0; k < size; k += kLanes) {
    const V below = load_lanes<V>(sorted_score_ + k) - load_lanes<V>(second_score_ + k);
    const Mask is_top = __builtin_convertvector(load_lanes<Vector<int32_t, kLanes>>(keys.goes_on + k), Mask) == 0;
    store_lanes(keys.high + k, is_top ? V{} : exp_negative(below));
    store_lanes(keys.low + k, is_top ? V{} : exp_negative(slope * below));
  }
  keys.high[size] = keys.low[size] = high_mass[size] = low_mass[0] = 0;
  scan_vertices(*this, keys.low, low_mass + 1, keys.high, high_mass);

  sorted_score_[size] = lowest<A>();
  for (int q = 0; q < num_queries; ++q) {
    const int begin = query_.begin[q], top = queries.top[q], unsorted_own = query_.own[q];
    const int split = queries.split[q] = top < size ? std::min(begin + queries.split[q], top) : size;
    const int own = unsorted_own < 0 ? -1 : begin + unsorted_.rank[unsorted_own];
    queries.own[q] = own < 0 || own == top ? size : own;
    queries.top_score[q] = query_.score[q] + sorted_score_[own == top ? size : top];
    query_.second_score[q] = query_.score[q] + sorted_score_[query_.end[q] - begin > 1 ? top - 1 : size];
    query_.high_mass[q] = high_mass[split], query_.low_mass[q] = low_mass[split];
    query_.own_high[q] = keys.high[own >= split ? own : size],
    query_.own_low[q] = keys.low[own >= 0 && own < split ? own : size];
  }
  cut_pieces();
}

template <class A>
void Sweep<A>::cut_pieces() {
  num_pieces = 0;
  if (num_keys <= kPiece && num_queries <= kPiece) {
    for (int q = 0; q < num_queries; ++q) by_split[q] = q;
    pieces[num_pieces++] = {{0, num_keys}, {0, num_queries}};
    return;
  }
  int32_t* start = static_cast<int32_t*>(spare_);
  std::fill_n(start, num_keys + 1, 0);
  for (int q = 0; q < num_queries; ++q) ++start[queries.split[q]];
  for (int k = 0, total = 0; k <= num_keys; ++k) total += std::exchange(start[k], total);
  for (int q = 0; q < num_queries; ++q) by_split[start[queries.split[q]]++] = q;

  for (int key = 0, query = 0; key < num_keys || query < num_queries;) {
    int key_end = std::min(key + kPiece, num_keys);
    const int query_end = std::min(query + kPiece, start[key_end]);
    if (query_end < start[key_end]) key_end = queries.split[by_split[query_end]];
    pieces[num_pieces++] = {{std::exchange(key, key_end), key_end}, {std::exchange(query, query_end), query_end}};
  }
}

// The two functions give a vector of queries' max_logit and total, from what this vertex adds to them.
template <class A>
template <class MaxLogit, class Total>
void Sweep<A>::weigh(MaxLogit max_logit_of, Total total_of) {
  const V slope = splat<V>(p.slope);
  for (int q = 0; q < num_queries; q += kLanes) {
    const auto at = [q](const A* array) EGAT_INLINE { return load_lanes<V>(array + q); };
    const V second = at(query_.second_score), strong = line_logit(second, slope),
            weak = smaller(second, second * slope);
    const V top_logit = line_logit(at(queries.top_score), slope),
            self_logit = line_logit(at(queries.self_score), slope);
    const V max_logit = max_logit_of(q, larger(larger(self_logit, top_logit), strong));
    const V stronger = exp_negative(strong - max_logit), weaker = exp_negative(weak - max_logit);
    const V high = second > 0 ? stronger : weaker, low = second > 0 ? weaker : stronger;
    const V top = exp_negative(top_logit - max_logit), self = exp_negative(self_logit - max_logit);
    const V own = high * at(query_.own_high) + low * at(query_.own_low);
    const V pairs = high * at(query_.high_mass) + low * at(query_.low_mass) - own + top;
    const V inverse = A(1) / total_of(q, max_logit, pairs, self);
    store_lanes(queries.high + q, high * inverse), store_lanes(queries.low + q, low * inverse);
    store_lanes(queries.top_weight + q, top * inverse), store_lanes(queries.own_weight + q, own * inverse);
    store_lanes(queries.self_weight + q, self * inverse);
  }
}

template <class A>
void Sweep<A>::normalise(int head, int side) {
  if (side) load_statistics(head);
  const auto max_logit = [&](int q, V largest) EGAT_INLINE {
    return side ? larger(largest, load_lanes<V>(query_.max_logit + q)) : largest;
  };
  const auto total = [&](int q, V max, V pairs, V self) EGAT_INLINE {
    const V earlier =
        side ? load_lanes<V>(query_.total + q) * exp_negative(load_lanes<V>(query_.max_logit + q) - max) : self;
    store_lanes(query_.max_logit + q, max), store_lanes(query_.total + q, earlier + pairs);
    if (side) store_lanes(queries.earlier_weight + q, earlier / (earlier + pairs));
    return earlier + pairs;
  };
  weigh(max_logit, total);
  const Scalars softmax = p.softmax;
  for (int q = 0; q < num_queries; ++q) {
    const int edge = queries.edge[q];
    softmax.store(max_logit_row(edge), head, query_.max_logit[q]),
        softmax.store(total_row(edge), head, query_.total[q]);
    softmax.store(self_weight_row(edge), head, queries.self_weight[q]);
  }
}

template <class A>
void Sweep<A>::reweigh(int head) {
  load_statistics(head);
  weigh([&](int q, V) EGAT_INLINE { return load_lanes<V>(query_.max_logit + q); },
        [&](int q, V, V, V) EGAT_INLINE { return load_lanes<V>(query_.total + q); });
}

template <class A>
void Sweep<A>::load_statistics(int head) {
  const Scalars softmax = p.softmax;
  for (int q = 0; q < num_queries; ++q) {
    const int edge = queries.edge[q];
    query_.max_logit[q] = softmax.load<A>(max_logit_row(edge), head),
    query_.total[q] = softmax.load<A>(total_row(edge), head);
  }
}

template class Sweep<float>;
template class Sweep<double>;

}  // namespace egat
