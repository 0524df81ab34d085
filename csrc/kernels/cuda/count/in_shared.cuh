// Counting rows in shared memory: Strategy::kDirect and kMerged.
#pragma once

#include <cub/warp/warp_scan.cuh>

#include "kernels/cuda/count/accumulators.cuh"
#include "kernels/cuda/count/sources.cuh"
#include "kernels/cuda/count/zeroing.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/indexer.h"

namespace trt_ops::gpu {

struct SharedLayout {
  Strategy strategy;
  uint32_t rows, bins, slab_bins, slabs, parts;
  int32_t tile;
  uint32_t copies, bin_bytes, team_bytes;
  Divider<uint32_t> by_parts, by_slabs;
  uint64_t first_bin;
  bool cumulative, follows_zeroing, pools_across_lanes;
};

// Leaves each bin's total in its first copy, where the same thread finds it later.
template <class Accumulator>
__device__ void fold_copies(typename Accumulator::Cell* cells, uint32_t bins, uint32_t copies) {
  if (copies > kWarp) {
    for (uint32_t i = threadIdx.x; i < bins * kWarp; i += blockDim.x) {
      auto* const first = cells + i / kWarp * copies + i % kWarp;
      auto total = *first;
      for (uint32_t c = kWarp; c < copies; c += kWarp)
        total = Accumulator::combine(total, first[c]);
      *first = total;
    }
    __syncthreads();
  }
  const uint32_t left = min(copies, kWarp);
  for (uint32_t bin = threadIdx.x; bin < bins; bin += blockDim.x) {
    // Neighbouring threads start at different copies, and so at different banks.
    const auto copy = [&](uint32_t c) { return cells[bin * copies + ((bin + c) & (left - 1))]; };
    auto total = copy(0);
#pragma unroll 4
    for (uint32_t c = 1; c < left; ++c) total = Accumulator::combine(total, copy(c));
    cells[bin * copies] = total;
  }
}

// Each warp adds up the cells before its own by itself, which for few bins beats a barrier.
template <class Store>
__device__ void store_running_sums(const uint32_t* cells, uint32_t bins, Store store) {
  const uint32_t lane = threadIdx.x % kWarp;
  for (uint32_t bin = threadIdx.x; bin - lane < bins; bin += blockDim.x) {
    uint32_t before = 0, sum = bin < bins ? cells[bin] : 0;
    for (uint32_t earlier = lane; earlier < bin; earlier += kWarp) before += cells[earlier];
    using Scan = cub::WarpScan<uint32_t>;
    Scan::TempStorage unused;  // a whole warp scans by shuffles
    uint32_t ignored;
    Scan(unused).InclusiveSum(before, ignored, before);
    Scan(unused).InclusiveSum(sum, sum);
    if (bin < bins) store(bin, before + sum);
  }
}

// A team of blockDim.x threads counts one part of one row into one slab of bins, and a block holds
// blockDim.y teams. A bin's copies are adjacent, so that each lane keeps to its own bank.
template <class Source, class Accumulator>
__global__ void __launch_bounds__(kMaxThreads, 1)
    count_in_shared(const __grid_constant__ Source source, const Accumulator accumulator,
                    const SharedLayout layout, const Histogram out) {
  using Cell = typename Accumulator::Cell;
  const uint32_t task = layout.by_parts.divide(blockIdx.x), part = blockIdx.x - task * layout.parts;
  const uint32_t group = layout.by_slabs.divide(task);
  const uint32_t slab_begin = (task - group * layout.slabs) * layout.slab_bins;
  const Slab slab{layout.first_bin + slab_begin, min(layout.slab_bins, layout.bins - slab_begin)};
  // Teams past the last row count it again, to keep their warp together, and store nothing.
  const uint32_t wanted_row = group * blockDim.y + threadIdx.y;
  const uint32_t row = min(wanted_row, layout.rows - 1);
  const uint32_t first_cell = row * layout.bins + slab_begin;
  const bool stores = wanted_row == row;
  const Team team{threadIdx.x, blockDim.x, layout.tile};

  const uint32_t team_offset = threadIdx.y * layout.team_bytes, copies = layout.copies;
  Cell* const cells = reinterpret_cast<Cell*>(
      zeroed_shared_memory<char>(blockDim.y * layout.team_bytes) + team_offset);
  __syncthreads();
  if (!layout.follows_zeroing) await_previous_kernel();
  if (Accumulator::kWeighted && layout.strategy == Strategy::kMerged) release_next_kernel();

  // Rotated by the warp, since runs are pooled in the same lane of each.
  const uint32_t my_copy = copies > kWarp ? threadIdx.x : threadIdx.x + threadIdx.x / kWarp;
  char* const my_copies = reinterpret_cast<char*>(cells + (my_copy & (copies - 1)));
  const auto add = [&](uint32_t key, Cell value) {
    Accumulator::add(reinterpret_cast<Cell*>(my_copies + key * layout.bin_bytes), value);
  };
  const auto visit = [&](auto each) {
    visit_part<Source::kItems, Loads::kVectors>(source, row, part, layout.parts, team, slab, each);
  };
  if constexpr (Source::kBareIds) {
    // Items to leave out land in a spare cell, which is cheaper than a branch.
    source.visit_keys(row, part * team.lanes + team.lane, layout.parts * team.lanes, slab,
                      [&](uint32_t key) { add(key, 1); });
  } else if constexpr (!Accumulator::kWeighted) {
    visit([&](int, uint32_t key, double) { add(key, 1); });
  } else {
    // The team's offset keeps apart the keys of teams that share a warp.
    Pooler pooler(
        accumulator, [&](uint32_t key, Cell value, bool) { add(key - team_offset, value); },
        layout.pools_across_lanes);
    visit([&](int, uint32_t key, double weight) {
      const bool present = key < slab.bins;
      const Cell value = present ? accumulator.term(first_cell + key, weight) : Cell{};
      pooler.take(present, team_offset + key, value);
    });
    pooler.finish();
  }
  __syncthreads();
  if (copies > 1) fold_copies<Accumulator>(cells, slab.bins, copies);

  const auto for_each_bin = [&](auto use) {
#pragma unroll 4
    for (uint32_t bin = threadIdx.x; bin < slab.bins; bin += blockDim.x) {
      use(first_cell + bin, cells[bin * copies]);
    }
  };
  if (layout.strategy == Strategy::kMerged) {
    await_previous_kernel();
    if (stores) for_each_bin([&](uint32_t i, Cell total) { accumulator.flush(i, total); });
    return;
  }
  if constexpr (Accumulator::kCellIsResult) {
    if (!stores) return;
    out.with_store<Cell>([&](auto store) {
      if constexpr (!Accumulator::kWeighted) {
        if (layout.cumulative) {
          return store_running_sums(cells, slab.bins,
                                    [&](uint32_t bin, Cell sum) { store(first_cell + bin, sum); });
        }
      }
      for_each_bin(store);
    });
  }
}

template <class Source, class Accumulator>
void launch_in_shared(const Device& device, const Plan& plan, const Window& window,
                      const Source& source, const Accumulator& accumulator, bool follows_zeroing) {
  SharedLayout layout{plan.strategy, static_cast<uint32_t>(window.items.rows), window.bins};
  layout.slab_bins = plan.slab_bins;
  layout.slabs = at::ceil_div(layout.bins, layout.slab_bins);
  layout.parts = plan.parts;
  layout.tile = tile_items(window.items.length, plan.parts, plan.lanes, Source::kItems);
  layout.copies = plan.copies;
  layout.bin_bytes = plan.copies * sizeof(typename Accumulator::Cell);
  layout.team_bytes = plan.shared_bytes / plan.teams;
  layout.by_parts = Divider<uint32_t>(layout.parts);
  layout.by_slabs = Divider<uint32_t>(layout.slabs);
  layout.first_bin = window.first_bin;
  layout.cumulative = window.cumulative;
  layout.follows_zeroing = follows_zeroing;
  // Two lanes on one address cost less than looking for them.
  layout.pools_across_lanes = 2 * plan.copies < std::min<int>(plan.lanes, kWarp);

  const Launch shape{at::ceil_div<uint32_t>(layout.rows, plan.teams) * layout.slabs * layout.parts,
                     dim3(plan.lanes, plan.teams), plan.shared_bytes,
                     /*chained=*/plan.strategy != Strategy::kDirect};

  launch<count_in_shared<Source, Accumulator>>(device, shape, source, accumulator, layout,
                                               window.out);
}

}  // namespace trt_ops::gpu
