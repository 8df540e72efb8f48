// The sweep's steps on one panel of rows that both directions need. No loop branches on the data.
#pragma once

#include "sweep.h"
#include "tile.h"

namespace egat {

constexpr int kRowsAhead = 16;  // This many rows lie between a prefetch and its use.

// One panel of one head.
template <class T, class PanelTile>
struct PanelRows {
  using Tile = PanelTile;
  int64_t offset;
  int width, next_head;

  PanelRows(const Panel& panel, int head)
      : offset(int64_t(head) * panel.head_width + panel.offset), width(panel.width), next_head(panel.head_width) {}

  EGAT_FN Tile load(const void* row) const { return Tile::load(static_cast<const T*>(row) + offset, width); }
  EGAT_FN void store(T* row, const Tile& tile) const { tile.store(row + offset, width); }
  // It also asks for the next head's part, which is then there when that head's turn comes.
  EGAT_FN void prefetch(const void* row) const {
    Tile::prefetch(static_cast<const T*>(row) + offset);
    Tile::template prefetch<2>(static_cast<const T*>(row) + offset + next_head);
  }
};

// What the other pieces of a large vertex add to a piece's running sums. Summing in two levels also keeps a hub's
// rounding error small. Sums 0 and 1 run upwards through the pieces, and sum 2 downwards.
template <class Tile, class A>
class Carries {
  A* data_;
  int pieces_, width_;

  A* at(int64_t piece, int sum) const { return data_ + ((piece + 1) * 3 + sum) * width_; }

 public:
  // totals(piece, sums) must add up the piece's own three sums.
  template <class Totals>
  Carries(const Sweep<A>& sweep, int width, Totals totals)
      : data_(sweep.carries), pieces_(sweep.num_pieces), width_(width) {
    if (pieces_ < 2) return;
    std::fill_n(at(-1, 0), 3 * width, A(0)), std::fill_n(at(pieces_, 0), 3 * width, A(0));
    for (int piece = 0; piece < pieces_; ++piece) {
      Tile sums[3] = {Tile::zero(), Tile::zero(), Tile::zero()};
      totals(sweep.pieces[piece], sums);
      for (int sum = 0; sum < 2; ++sum)
        (sums[sum] + Tile::load(at(piece - 1, sum), width)).store(at(piece, sum), width);
      sums[2].store(at(piece, 2), width);
    }
    for (int piece = pieces_ - 2; piece >= 0; --piece)
      (Tile::load(at(piece, 2), width) + Tile::load(at(piece + 1, 2), width)).store(at(piece, 2), width);
  }

  EGAT_FN Tile into(int piece, int sum) const {
    return pieces_ < 2 ? Tile::zero() : Tile::load(at(sum < 2 ? piece - 1 : piece + 1, sum), width_);
  }
};

// Calls fn(q, low, high) for each query, with its two sums of keys' rows, each times its key's factor. If `Centred`,
// the vertex's top key is first subtracted from the rows. prefetch(q) is called a little earlier.
template <bool Centred, class Rows, class A, class Prefetch, class Fn>
EGAT_FN void sweep_keys(const Sweep<A>& sweep, const Rows rows, Prefetch prefetch, Fn fn) {
  using Tile = typename Rows::Tile;
  const auto keys = sweep.keys;
  const auto key_row = [&](int k) EGAT_INLINE {
    if constexpr (Centred) return rows.load(keys.row[k]) - rows.load(keys.row[keys.top[k]]);
    else return rows.load(keys.row[k]);
  };
  const Carries<Tile, A> carries(sweep, rows.width, [&](const Piece& piece, Tile(&sums)[3]) EGAT_INLINE {
    for (int k = piece.keys.begin; k < piece.keys.end; ++k) {
      rows.prefetch(keys.row[std::min(k + kRowsAhead, sweep.num_keys)]);
      const Tile row = key_row(k);
      sums[0] = sums[0] + row * keys.low[k], sums[2] = sums[2] + row * keys.high[k];
    }
  });

  Tile low[kPiece + 1], high[kPiece + 1];
  const int32_t *by_split = sweep.by_split, *split = sweep.queries.split;
  for (int index = 0; index < sweep.num_pieces; ++index) {
    const Piece piece = sweep.pieces[index];
    if (!piece.queries.size()) continue;
    const int first = piece.keys.begin, size = piece.keys.size(), last_query = piece.queries.end - 1;
    Tile sum = low[0] = carries.into(index, 0);
    for (int i = 0; i < size; ++i) {
      rows.prefetch(keys.row[std::min(first + i + kRowsAhead, sweep.num_keys)]);
      low[i + 1] = sum = (sum + key_row(first + i) * keys.low[first + i]).masked(keys.goes_on[first + i]);
    }
    for (int i = piece.queries.begin; i < std::min(piece.queries.begin + kRowsAhead, piece.queries.end); ++i)
      prefetch(by_split[i]);
    sum = high[size] = carries.into(index, 2);
    for (int i = size - 1; i >= 0; --i)
      high[i] = sum = (sum + key_row(first + i) * keys.high[first + i]).masked(keys.goes_on[first + i]);
    for (int i = piece.queries.begin; i <= last_query; ++i) {
      prefetch(by_split[std::min(i + kRowsAhead, last_query)]);
      const int q = by_split[i];
      fn(q, low[split[q] - first], high[split[q] - first]);
    }
  }
}

}  // namespace egat
