// How a warp's lanes keep from queueing on one address.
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

// Atomics on one address queue up, except for a plain count in shared memory. So neighbouring
// lanes with equal keys pool their values in the last of them, in tiles whose first items show that
// this is worth the shuffles.
template <class Accumulator>
class RunPooler {
 public:
  // Returns whether this lane is left with a value to add. The whole warp must call.
  __device__ bool pool(int slot, uint32_t key, typename Accumulator::Cell& value) {
    constexpr int kRunsNotWorthPooling = 24;
    if (slot > 0 && !worthwhile_) return true;
    const uint32_t heads = __ballot_sync(kAllLanes, shuffle_up(key, 1) != key) | 1;
    if (slot == 0) worthwhile_ = __popc(heads) < kRunsNotWorthPooling;
    if (!worthwhile_) return true;
    const unsigned lane = lane_in_warp();
    const unsigned lanes_since_head = __clz(heads << (kWarp - 1 - lane));
#pragma unroll
    for (unsigned distance = 1; distance < kWarp; distance *= 2) {
      const auto earlier = shuffle_up(value, distance);
      if (distance <= lanes_since_head) value = Accumulator::combine(value, earlier);
    }
    return lane == kWarp - 1 || (heads >> (lane + 1) & 1);
  }

 private:
  bool worthwhile_ = true;
};

// Shared memory has no float64 addition, and the usual loop of compare-and-swap lets one thread
// through at a time. So those that fail once join their values, and then pass them on by
// exchanges, which never fail: whoever displaces a value takes it over.
__device__ inline void add_in_shared(double* cell, double value) {
  auto* const bits = reinterpret_cast<unsigned long long*>(cell);
  const double seen = *static_cast<volatile double*>(cell);
  const auto expected = from_bits<unsigned long long>(seen);
  if (atomicCAS(bits, expected, from_bits<unsigned long long>(seen + value)) == expected) return;

  const uint32_t failed = __activemask();
  const uint32_t peers = __match_any_sync(failed, uint32_t(__cvta_generic_to_shared(cell)));
  double sum = value;
  for (uint32_t rest = peers & (peers - 1); __any_sync(failed, rest != 0); rest &= rest - 1) {
    const double other = __shfl_sync(failed, value, __ffs(rest | peers * (rest == 0)) - 1);
    if (rest != 0) sum += other;
  }
  if (rank_among(peers) > 0) return;
  const auto exchange = [&](double given) {
    return from_bits<double>(atomicExch(bits, from_bits<unsigned long long>(given)));
  };
  while (sum != 0) sum = exchange(sum + exchange(0));
}

}  // namespace trt_ops::gpu
