// One pass of counting_sort. docs/counting.md explains the kernels.
#pragma once

#include <ATen/ceil_div.h>

#include "kernels/cuda/count/item_reader.cuh"
#include "kernels/cuda/count/zeroing.cuh"
#include "kernels/cuda/launch.cuh"

namespace trt_ops::gpu::sorting {

inline constexpr int kThreads = 512, kWarps = kThreads / kWarp;

// Contiguous int32 or int64. Absent if it has no data.
struct Indices {
  char* data = nullptr;
  bool wide = false;

  __device__ int64_t at(int64_t i) const {
    return wide ? reinterpret_cast<int64_t*>(data)[i] : reinterpret_cast<int32_t*>(data)[i];
  }
  __device__ void store(int64_t i, int64_t value) const {
    if (wide) {
      reinterpret_cast<int64_t*>(data)[i] = value;
    } else {
      reinterpret_cast<int32_t*>(data)[i] = value;
    }
  }
};

// A key is an id, or `size` for one outside the range. A pass sorts by one digit of the keys.
struct Pass {
  ItemReader ids;
  Indices earlier_order;  // if an earlier pass has moved the ids
  Indices ends, order, inverse, sorted_keys;
  int64_t length, chunk_items;
  uint64_t size;
  uint32_t shift, bits, buckets;
  uint32_t chunks;
  // [chunks + 1, buckets]: each chunk's ids, and then those of the chunks before it. Null if each
  // block counts all ids itself.
  int64_t* chunk_counts;

  __device__ uint64_t key(uint64_t label) const { return min(label, size); }
  __device__ uint32_t bucket(uint64_t loaded) const {
    return key(ids.label(loaded)) >> shift & ((1u << bits) - 1);
  }
};

// Calls `visit(index, bucket)` for a block's share of [begin, end).
template <class Visitor>
__device__ void visit_buckets(const Pass& pass, int64_t begin, int64_t end, Visitor visit) {
  constexpr int kBatch = 8;
  for (; begin < end; begin += kBatch * kThreads) {
    const uint32_t count = min(end - begin, int64_t{kBatch * kThreads});
    uint64_t loaded[kBatch];
    pass.ids.load(0, begin, count, threadIdx.x, kThreads, loaded);
#pragma unroll
    for (uint32_t k = 0; k < kBatch; ++k) {
      const uint32_t own = threadIdx.x + k * kThreads;
      if (k * kThreads >= count) break;
      if (own < count) visit(begin + own, pass.bucket(loaded[k]));
    }
  }
}

}  // namespace trt_ops::gpu::sorting
