// GCN's normalised sum straight from a list of edges. While the features fit in cache, that is quicker than sorting.
#include <stdexcept>

#include "cpu_only.h"
#include "tile.h"

namespace egat {
namespace {

constexpr int kChunk = 512;  // edges that a thread sifts at a time

// Checks the edges, and adds those that count to their receivers' degrees.
template <class Int>
void count(const Int* senders, const Int* receivers, int edges, uint64_t nodes, bool looped, int32_t* degree) {
  for (int e = 0; e < edges; ++e) {
    const int64_t from = senders[e], to = receivers[e];
    if (uint64_t(from) >= nodes || uint64_t(to) >= nodes) {
      const std::string size = std::to_string(nodes), value = std::to_string(uint64_t(from) >= nodes ? from : to);
      throw std::out_of_range("edge_index holds " + value + ", which is outside [0, " + size + ") for " + size + " nodes");
    }
    degree[to] += !looped | (from != to);
  }
}

struct Arc {
  int32_t from, to;
};

// Lists the edges that count and end in `rows`. Returns their number.
template <class Int>
int sift(const Int* senders, const Int* receivers, int edges, Range rows, bool looped, Arc* arcs) {
  int found = 0;
  for (int e = 0; e < edges; ++e) {
    const Arc arc = arcs[found] = {int32_t(senders[e]), int32_t(receivers[e])};
    found += (unsigned(arc.to - rows.begin) < unsigned(rows.end - rows.begin)) & (!looped | (arc.from != arc.to));
  }
  return found;
}

template <class R, class Tile>
void start_rows(const UnsortedGcn p, Range rows, const R* root, const Panel panel) {
  const Tile bias = p.bias ? Tile::load(p.bias.at<R>(0, panel.offset), panel.width) : Tile::zero();
  for (int node = rows.begin; node < rows.end; ++node) {
    const Tile own = Tile::load(p.x.row<R>(node) + panel.offset, panel.width);
    (p.looped ? bias + own * (root[node] * root[node]) : bias).store(p.out.row<R>(node) + panel.offset, panel.width);
  }
}

template <class R, class Tile>
void add_arcs(const UnsortedGcn p, const Arc* arcs, int count, const R* root, const Panel panel) {
  for (int a = 0; a < count; ++a) {
    const auto [from, to] = arcs[a];
    R* out = p.out.row<R>(to) + panel.offset;
    const Tile sent = Tile::load(p.x.row<R>(from) + panel.offset, panel.width);
    (Tile::load(out, panel.width) + sent * (root[from] * root[to])).store(out, panel.width);
  }
}

template <class R, class Int>
void sum(const UnsortedGcn& p, const Int* edge_index, const Context& context) {
  const int nodes = p.x.rows, edges = p.edge_index.count / 2;
  const Int *senders = edge_index + p.reversed * edges, *receivers = edge_index + !p.reversed * edges;
  int32_t* degree = context.scratch<int32_t>(nodes);
  R* root = context.scratch<R>(nodes);
  std::fill_n(degree, nodes, p.looped);
  count(senders, receivers, edges, nodes, p.looped, degree);
  for (int node = 0; node < nodes; ++node) root[node] = degree[node] ? 1 / std::sqrt(R(degree[node])) : 0;
  if (p.transposed) std::swap(senders, receivers);

  // Each thread owns a range of rows, and reads all the edges.
  const Panels<R> panels(p.x.width);
  const int tasks = std::clamp<int64_t>(int64_t(edges + nodes) * p.x.width / (2 * kGrain), 1, context.threads);
  parallel_tasks(context, tasks, [&](int64_t task, int) {
    const Range rows{int(nodes * task / tasks), int(nodes * (task + 1) / tasks)};
    panels.each([&](auto tile, const Panel& panel) { start_rows<R, typename decltype(tile)::type>(p, rows, root, panel); });
    Arc arcs[kChunk];
    for (int first = 0; first < edges; first += kChunk) {
      const int found = sift(senders + first, receivers + first, std::min(kChunk, edges - first), rows, p.looped, arcs);
      panels.each([&](auto tile, const Panel& panel) { add_arcs<R, typename decltype(tile)::type>(p, arcs, found, root, panel); });
    }
  });
}

}  // namespace

void run(const UnsortedGcn& p, const Context& context) {
  with_real(p.x.dtype, [&](auto real) {
    with_index(p.edge_index, [&](auto edge_index) { sum<typename decltype(real)::type>(p, edge_index, context); });
  });
}

}  // namespace egat
