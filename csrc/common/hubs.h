// A hub is a row long enough to be cut into chunks that are worked on separately.
//
// A hub of degree d has d / chunk chunks, and the last takes the remainder. Its chunk k owns the slot
// rowptr[row] / chunk + k. Slots of different hubs never meet, and each can find its own chunk, so no list is needed.
#pragma once

#include "operands.h"

namespace egat {

struct Hubs {
  int min_degree, chunk;  // The chunk is no longer than the least degree.

  // The ordinary path is right at any degree, so a row that the CSR's hint does not foresee takes that.
  EGAT_FN bool contains(const CSR& csr, Range row) const {
    return row.size() >= min_degree && row.size() <= csr.max_degree;
  }
  EGAT_FN int num_slots(const CSR& csr) const {
    return smaller(csr.max_degree, csr.nnz) >= min_degree ? csr.nnz / chunk : 0;
  }
  EGAT_FN Range slots(Range row) const { return {row.begin / chunk, row.begin / chunk + row.size() / chunk}; }

  EGAT_FN Range positions(Range row, int slot) const {
    const int begin = row.begin + (slot - row.begin / chunk) * chunk;
    return {begin, slot + 1 == slots(row).end ? row.end : begin + chunk};
  }

  // The hub that has a chunk in this slot, or -1.
  EGAT_FN int owner(const CSR& csr, int slot) const {
    const int position = slot * chunk + chunk - 1;
    if (position >= csr.used()) return -1;
    const int row = csr.row_at(position);
    return contains(csr, csr.row(row)) && slot < slots(csr.row(row)).end ? row : -1;
  }

  // The same, but only for a hub's first slot.
  EGAT_FN int starting_at(const CSR& csr, int slot) const {
    const int row = owner(csr, slot);
    return row >= 0 && csr.rowptr[row] / chunk == slot ? row : -1;
  }
};

}  // namespace egat
