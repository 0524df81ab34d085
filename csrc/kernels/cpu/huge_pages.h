#pragma once

#include <ATen/ceil_div.h>
#include <sys/mman.h>

#include <cstdint>

namespace trt_ops::cpu {

// A large allocation is fresh memory from the kernel, and faulting it in 4 KB at a time costs more
// than computing it. This is only a hint, which NumPy gives for its arrays too.
inline void advise_huge_pages(const void* data, size_t bytes) {
  constexpr uintptr_t kHugePage = 2 << 20;
  if (bytes < 2 * kHugePage) return;
  const auto begin = reinterpret_cast<uintptr_t>(data);
  const uintptr_t first = at::round_up(begin, kHugePage);
  const uintptr_t last = (begin + bytes) / kHugePage * kHugePage;
  madvise(reinterpret_cast<void*>(first), last - first, MADV_HUGEPAGE);
}

}  // namespace trt_ops::cpu
