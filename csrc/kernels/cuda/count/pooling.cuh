// Atomics on one address queue up, except for a plain count in shared memory. So equal keys pool
// their values first: those that one thread meets in a row, and then those of neighbouring lanes.
#pragma once

#include "kernels/cuda/count/warps.cuh"

namespace trt_ops::gpu {

inline constexpr uint32_t kNoKey = ~0u;

// `add(key, value, rising)` gets what is left, where `rising` says that the warp's keys look
// sorted. The whole warp must make each call. Without `across_lanes`, each thread pools alone.
template <class Accumulator, class Add>
class Pooler {
  using Cell = typename Accumulator::Cell;

 public:
  __device__ Pooler(Accumulator, Add add, bool across_lanes = true)
      : add_(add), across_lanes_(across_lanes) {}

  __device__ void take(bool present, uint32_t key, Cell value) {
    const bool displaces = present && key != held_key_;
    pass_on(displaces ? held_key_ : kNoKey, held_);
    if (present) held_ = displaces ? value : Accumulator::combine(held_, value), held_key_ = key;
  }

  __device__ void finish() {
    pass_on(held_key_, held_);
    held_key_ = kNoKey;
  }

 private:
  __device__ void pass_on(uint32_t key, Cell value) {
    constexpr int kRepeatsWorthPooling = 4, kMinRisingKeys = 4;
    bool adds = key != kNoKey;
    if (!across_lanes_) return adds ? add_(key, value, false) : void();
    if (!__any_sync(kAllLanes, adds)) return;
    const uint32_t before = shuffle_up(key, 1), lane = lane_in_warp();
    const uint32_t repeats = __ballot_sync(kAllLanes, adds && before == key) & ~1u;
    const bool rising =
        __all_sync(kAllLanes, adds && before <= key) && __popc(~repeats) >= kMinRisingKeys;
    if (__popc(repeats) >= kRepeatsWorthPooling) {
      const uint32_t lanes_since_head = __clz(~repeats << (kWarp - 1 - lane));
#pragma unroll
      for (uint32_t distance = 1; distance < kWarp; distance *= 2) {
        const Cell earlier = shuffle_up(value, distance);
        if (distance <= lanes_since_head) value = Accumulator::combine(value, earlier);
      }
      adds &= (repeats >> 1 >> lane & 1) == 0;
    }
    if (adds) add_(key, value, rising);
  }

  Add add_;
  bool across_lanes_;
  uint32_t held_key_ = kNoKey;
  Cell held_{};
};

}  // namespace trt_ops::gpu
