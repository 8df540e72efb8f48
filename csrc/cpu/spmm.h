// An SpMM that a pass can run for a few rows at a time, between its other steps on those rows.
#pragma once

#include "batch.h"
#include "common/hubs.h"
#include "parallel.h"

namespace egat {

// Summing hubs in chunks lets threads share them, and keeps their rounding error small.
constexpr Hubs kSumHubs{256, 128};

inline int num_hub_slots(const CSR& csr) { return max_degree(csr) < kSumHubs.min_degree ? 0 : kSumHubs.num_slots(csr); }

// Asks for some rows ahead of their use, if the operand is too large to be in cache.
inline void prefetch_rows(const Scalars& operand, DType dtype, const int32_t* rows, int count) {
  const int64_t stride = operand.stride * bytes_of(acc_dtype(dtype));
  if (operand.rows * stride <= 1 << 18) return;
  for (int i = 0; i < count; ++i) __builtin_prefetch(static_cast<const char*>(operand.data) + rows[i] * stride);
}

class PreparedSpMM {
  const SpMM p_;
  BatchRunner runner_;
  void* chunk_sums_ = nullptr;

  void flush(Batch&) const;

 public:
  // This does the hubs' chunks, in parallel.
  PreparedSpMM(const SpMM&, const Context&);

  // This does the rest of these rows, on the calling thread. An SpMM with no output does nothing.
  void run(Range rows) const;

  // The cost of an edge, in the units of parallel.h.
  int64_t cost() const { return p_ ? p_.x.row_size() + 32 : 0; }
};

}  // namespace egat
