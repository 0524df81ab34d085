#pragma once

#include "kernels/cuda/count/warps.cuh"

namespace trt_ops::gpu {

// For a whole block, of at least 16 threads.
__device__ inline void zero_span(char* begin, uint32_t bytes) {
  const uint32_t thread = thread_in_block(), threads = blockDim.x * blockDim.y;
  const uint32_t lead =
      min(bytes, static_cast<uint32_t>(-reinterpret_cast<uintptr_t>(begin) % kVectorBytes));
  const uint32_t vectors = (bytes - lead) / kVectorBytes, trail = lead + vectors * kVectorBytes;
#pragma unroll 4
  for (uint32_t i = thread; i < vectors; i += threads)
    reinterpret_cast<uint4*>(begin + lead)[i] = {};
  if (thread < lead) begin[thread] = 0;
  if (trail + thread < bytes) begin[trail + thread] = 0;
}

// The block's dynamic shared memory, with its first `bytes`, rounded up to a vector, zeroed.
template <class T>
__device__ T* zeroed_shared_memory(uint32_t bytes) {
  extern __shared__ uint4 memory[];
  const uint32_t threads = blockDim.x * blockDim.y;
  for (uint32_t i = thread_in_block(); i * kVectorBytes < bytes; i += threads) memory[i] = {};
  return reinterpret_cast<T*>(memory);
}

}  // namespace trt_ops::gpu
