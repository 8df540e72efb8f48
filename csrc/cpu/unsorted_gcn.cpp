// GCN's normalised sum straight from a list of edges. While the features fit in cache, that is quicker than sorting.
#include <stdexcept>

#include "cpu_only.h"
#include "tile.h"

namespace egat {
namespace {

constexpr int kChunk = 512;  // A thread sifts this many edges at a time.

// Checks the edges, and adds those that count to their destinations' degrees.
template <class Int>
void count(const Int* src, const Int* dst, int edges, uint64_t nodes, bool add_self_loops, int32_t* degree) {
  for (int e = 0; e < edges; ++e) {
    const int64_t from = src[e], to = dst[e];
    if (uint64_t(from) >= nodes || uint64_t(to) >= nodes) {
      const std::string size = std::to_string(nodes), value = std::to_string(uint64_t(from) >= nodes ? from : to);
      throw std::out_of_range("edge_index holds " + value + ", which is outside [0, " + size + ") for " + size +
                              " nodes");
    }
    degree[to] += !add_self_loops | (from != to);
  }
}

struct Edge {
  int32_t from, to;
};

// Lists the edges that count and end in `rows`. Returns their number.
template <class Int>
int sift(const Int* src, const Int* dst, int edges, Range rows, bool add_self_loops, Edge* sifted) {
  int found = 0;
  for (int e = 0; e < edges; ++e) {
    const Edge edge = sifted[found] = {int32_t(src[e]), int32_t(dst[e])};
    found +=
        (unsigned(edge.to - rows.begin) < unsigned(rows.end - rows.begin)) & (!add_self_loops | (edge.from != edge.to));
  }
  return found;
}

template <class A, class Tile>
void start_rows(const UnsortedGcn p, Range rows, const A* root, const Panel panel) {
  const Tile bias = p.bias ? Tile::load(p.bias.at<A>(0, panel.offset), panel.width) : Tile::zero();
  for (int node = rows.begin; node < rows.end; ++node) {
    const Tile own = Tile::load(p.x.row<A>(node) + panel.offset, panel.width);
    (p.add_self_loops ? bias + own * (root[node] * root[node]) : bias)
        .store(p.out.row<A>(node) + panel.offset, panel.width);
  }
}

template <class A, class Tile>
void add_edges(const UnsortedGcn p, const Edge* sifted, int count, const A* root, const Panel panel) {
  for (int a = 0; a < count; ++a) {
    const auto [from, to] = sifted[a];
    A* out = p.out.row<A>(to) + panel.offset;
    const Tile sent = Tile::load(p.x.row<A>(from) + panel.offset, panel.width);
    (Tile::load(out, panel.width) + sent * (root[from] * root[to])).store(out, panel.width);
  }
}

template <class A, class Int>
void sum(const UnsortedGcn& p, const Int* edge_index, const Context& context) {
  const int nodes = p.x.rows, edges = p.edge_index.columns;
  const Int *src = edge_index + p.reversed * edges, *dst = edge_index + !p.reversed * edges;
  int32_t* degree = context.scratch<int32_t>(nodes);
  A* root = context.scratch<A>(nodes);
  std::fill_n(degree, nodes, p.add_self_loops);
  count(src, dst, edges, nodes, p.add_self_loops, degree);
  for (int node = 0; node < nodes; ++node) root[node] = degree[node] ? 1 / std::sqrt(A(degree[node])) : 0;
  if (p.transposed) std::swap(src, dst);

  // Each thread owns a range of rows, and reads all the edges.
  const Panels<A> panels(p.x.width);
  const int tasks = std::clamp<int64_t>(int64_t(edges + nodes) * p.x.width / (2 * kGrain), 1, context.threads);
  parallel_tasks(context, tasks, [&](int64_t task, int) {
    const Range rows{int(nodes * task / tasks), int(nodes * (task + 1) / tasks)};
    panels.each(
        [&](auto tile, const Panel& panel) { start_rows<A, typename decltype(tile)::type>(p, rows, root, panel); });
    Edge sifted[kChunk];
    for (int first = 0; first < edges; first += kChunk) {
      const int found = sift(src + first, dst + first, std::min(kChunk, edges - first), rows, p.add_self_loops, sifted);
      panels.each([&](auto tile, const Panel& panel) {
        add_edges<A, typename decltype(tile)::type>(p, sifted, found, root, panel);
      });
    }
  });
}

}  // namespace

void unsorted_gcn(const UnsortedGcn& p, const Context& context) {
  with_acc(p.x.dtype, [&](auto acc) {
    with_index(p.edge_index, [&](auto edge_index) { sum<typename decltype(acc)::type>(p, edge_index, context); });
  });
}

}  // namespace egat
