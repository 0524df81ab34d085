// Strategy::kCached and kHashed, for few items among many bins.
#pragma once

#include "kernels/cuda/count/accumulators.cuh"
#include "kernels/cuda/count/sources.cuh"
#include "kernels/cuda/count/zeroing.cuh"
#include "kernels/cuda/launch.cuh"

namespace trt_ops::gpu {

// A block counts one part of one row. The first id to reach a slot of its cache owns the slot, and
// other ids go to global memory. Frequent ids come early, so those rarely queue on one address.
// Sorted ids all go past the cache, since a warp's atomics on adjacent totals count as few.
template <int K, class Source, class Accumulator>
__global__ void __launch_bounds__(kCacheThreads)
    count_through_cache(const __grid_constant__ Source source, const Accumulator accumulator,
                        const Slab slab, const uint32_t parts, const int32_t tile,
                        const int slots_log2, const bool follows_zeroing) {
  using Cell = typename Accumulator::Cell;

  const uint32_t slots = 1 << slots_log2, row = blockIdx.x / parts, first_cell = row * slab.bins;
  Cell* const cells = zeroed_shared_memory<Cell>(slots * (sizeof(Cell) + sizeof(uint32_t)));
  uint32_t* const owners = reinterpret_cast<uint32_t*>(cells + slots);
  __syncthreads();

  if (!follows_zeroing) await_previous_kernel();
  if (Accumulator::kWeighted) release_next_kernel();

  Pooler pooler(accumulator, [&](uint32_t key, Cell value, bool rising) {
    const uint32_t slot = hash_slot(key, slots_log2);
    if (!rising && claim_shared_slot(owners + slot, key)) {
      Accumulator::add(cells + slot, value);
    } else {
      accumulator.flush(first_cell + key, value);
    }
  });
  const auto add = [&](int slot, uint32_t key, double weight) {
    if (slot == 0) await_previous_kernel();  // as late as this, to overlap it with the loads
    const bool present = key < slab.bins;
    pooler.take(present, key, present ? accumulator.term(first_cell + key, weight) : Cell{});
  };
  visit_part<K, Loads::kSingle>(source, row, blockIdx.x - row * parts, parts,
                                {threadIdx.x, kCacheThreads, tile}, slab, add);
  pooler.finish();
  __syncthreads();

  await_previous_kernel();
  for (uint32_t slot = threadIdx.x; slot < slots; slot += kCacheThreads) {
    if (owners[slot] != 0) accumulator.flush(first_cell + owners[slot] - 1, cells[slot]);
  }
}

template <class Source, class Accumulator>
void launch_cached(const Device& device, const Plan& plan, const Window& window,
                   const Source& source, const Accumulator& accumulator, bool follows_zeroing) {
  const Launch shape{static_cast<unsigned>(window.items.rows * plan.parts), kCacheThreads,
                     plan.shared_bytes};
  const int32_t tile = tile_items(window.items.length, plan.parts, kCacheThreads, kLoadBatch);
  visit_items_each(tile > kCacheThreads, [&](auto each) {
    launch<count_through_cache<each, Source, Accumulator>>(
        device, shape, source, accumulator, Slab{window.first_bin, window.bins},
        static_cast<uint32_t>(plan.parts), tile, plan.slots_log2, follows_zeroing);
  });
}

}  // namespace trt_ops::gpu
