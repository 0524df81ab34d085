// The copy engine moves boxes between a tensor and shared memory. It reads whatever lies outside
// the tensor as zero, which is the padding, and does not write there.
#pragma once

#include <cuda.h>

#include <cuda/ptx>

#include "kernels/conv.h"

namespace trt_ops::gpu {

// Channels, columns, rows and samples, or just columns and rows.
struct Coordinates {
  int32_t values[4];
};

struct BoxSize {
  int columns, rows, samples;
  int column_step = 1, row_step = 1;  // between the pixels that it takes
};

// Boxes of 64 channels, as swizzled rows of 128 bytes.
CUtensorMap describe_boxes(const Image& image, Coordinates size, BoxSize box);

// Plain boxes of a contiguous matrix.
CUtensorMap describe_rows(void* data, int columns, int rows, int box_columns, int box_rows);

__device__ inline void load_box(void* to, const CUtensorMap& map, Coordinates start,
                                uint64_t* filled) {
  using namespace cuda::ptx;
  cp_async_bulk_tensor(space_cluster, space_global, to, &map, start.values, filled);
}

__device__ inline void store_box(const CUtensorMap& map, Coordinates start, const void* from) {
  using namespace cuda::ptx;
  cp_async_bulk_tensor(space_global, space_shared, &map, start.values, from);
  cp_async_bulk_commit_group();
}

__device__ inline void prefetch_box(const CUtensorMap& map, Coordinates start) {
  const int32_t (&at)[4] = start.values;
  asm volatile("cp.async.bulk.prefetch.tensor.4d.L2.global [%0, {%1, %2, %3, %4}];" ::"l"(&map),
               "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3])
               : "memory");
}

}  // namespace trt_ops::gpu
