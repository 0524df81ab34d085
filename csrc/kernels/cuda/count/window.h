#pragma once

#include "kernels/cuda/count/plan.h"

namespace trt_ops::gpu {

// A contiguous piece of the result that is counted in one go: whole rows, or part of one row.
struct Window {
  Items items;
  uint64_t first_bin;
  uint32_t bins;
  Histogram out;
  bool cumulative;
  Reading reading;

  uint32_t cells() const { return items.rows * bins; }
};

}  // namespace trt_ops::gpu
