// Slots of shared memory that the copy engine fills and warps empty, round and round.
#pragma once

#include <cuda/ptx>

#include "kernels/cuda/conv/geometry.h"

namespace trt_ops::gpu {

struct RingBarriers {
  uint64_t filled[kMaxSlots], emptied[kMaxSlots];

  __device__ void initialise(int slot, uint32_t reading_warps) {
    cuda::ptx::mbarrier_init(&filled[slot], 1);
    cuda::ptx::mbarrier_init(&emptied[slot], reading_warps);
  }
};

// One thread's place in a ring. A barrier tells only odd laps from even ones, so nobody may wait
// for a slot before its previous lap has been filled.
class RingCursor {
 public:
  __device__ RingCursor(RingBarriers& barriers, uint32_t slots)
      : barriers_(barriers), slots_(slots) {}

  __device__ uint32_t slot() const { return slot_; }

  __device__ void advance(uint32_t steps) {
#pragma unroll 1
    for (slot_ += steps; slot_ >= slots_; slot_ -= slots_) lap_ ^= 1;
  }

  // For a ring whose slots are filled once and for all.
  __device__ void return_to(uint32_t slot) { slot_ = slot; }

  // Returns the barrier on which a copy of `bytes` into the slot must land.
  __device__ uint64_t* expect(uint32_t bytes) const {
    using namespace cuda::ptx;
    mbarrier_arrive_expect_tx(sem_release, scope_cta, space_shared, &barriers_.filled[slot_],
                              bytes);
    return &barriers_.filled[slot_];
  }

  // As `expect`, once the slot's readers have released it.
  __device__ uint64_t* claim(uint32_t bytes) const {
    await(&barriers_.emptied[slot_], lap_ ^ 1);
    return expect(bytes);
  }

  __device__ void await_filled() const { await(&barriers_.filled[slot_], lap_); }

  // For a whole warp, which a product has just brought together.
  __device__ void release(uint32_t slot) const {
    if (threadIdx.x % 32 == 0) cuda::ptx::mbarrier_arrive(&barriers_.emptied[slot]);
  }

 private:
  __device__ static void await(uint64_t* barrier, uint32_t lap) {
    while (!cuda::ptx::mbarrier_try_wait_parity(barrier, lap)) {
    }
  }

  RingBarriers& barriers_;
  const uint32_t slots_;
  uint32_t slot_ = 0, lap_ = 0;
};

}  // namespace trt_ops::gpu
