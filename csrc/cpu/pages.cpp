// First touching a fresh output costs more than computing it, unless it is mapped in huge pages.
#ifdef __linux__
#include <sys/mman.h>
#endif

#include "cpu_only.h"

namespace egat {

void prefer_huge_pages([[maybe_unused]] uintptr_t address, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t kMask = (1 << 21) - 1;
  const uintptr_t begin = (address + kMask) & ~kMask, end = (address + bytes) & ~kMask;
  if (begin < end) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);  // advice: may be declined
#endif
}

}  // namespace egat
