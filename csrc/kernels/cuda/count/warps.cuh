#pragma once

#include "kernels/cuda/pack.cuh"

namespace trt_ops::gpu {

inline constexpr unsigned kWarp = 32;
inline constexpr unsigned kAllLanes = 0xffffffff;

__device__ inline uint32_t thread_in_block() { return threadIdx.y * blockDim.x + threadIdx.x; }
__device__ inline uint32_t lane_in_warp() { return thread_in_block() % kWarp; }

// How many of `peers`, a mask of lanes, come before this lane.
__device__ inline uint32_t rank_among(uint32_t peers) {
  return __popc(peers & ((1u << lane_in_warp()) - 1));
}

template <class Cell>
__device__ Cell shuffle_up(const Cell& value, unsigned lanes) {
  auto words = from_bits<Pack<uint32_t, sizeof(Cell) / 4>>(value);
#pragma unroll
  for (uint32_t& word : words.value) word = __shfl_up_sync(kAllLanes, word, lanes);
  return from_bits<Cell>(words);
}

}  // namespace trt_ops::gpu
