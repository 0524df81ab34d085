// The strategies that are compiled in files of their own.
#pragma once

#include "kernels/cuda/count/accumulators.cuh"
#include "kernels/cuda/count/plan.h"
#include "kernels/cuda/count/window.h"

namespace trt_ops::gpu {

struct Bytes {
  void* data = nullptr;
  uint64_t count = 0;
};

// A kernel, not a memset, so that the next kernel can start beside it. That one may read what
// earlier kernels wrote, but must await this one before it touches the zeros.
void zero(const Device& device, Bytes first, Bytes second = {});

void count_sparse(const Device& device, const Plan& plan, const Window& window);

// Adds to the totals.
void count_in_bytes(const Device& device, const Plan& plan, const Window& window,
                    const Count& count, bool follows_zeroing);

// The totals need not be zeroed, and may be the result itself.
void count_sorted(const Device& device, const Ranges& ranges, const Window& window,
                  const Count& count);
void count_sorted(const Device& device, const Ranges& ranges, const Window& window, const Sum& sum);

}  // namespace trt_ops::gpu
