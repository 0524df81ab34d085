// The first two kernels of Strategy::kSorted.
#pragma once

#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>

#include "kernels/cuda/count/sorted_tiles.cuh"
#include "kernels/cuda/count/tiles.cuh"
#include "kernels/cuda/count/zeroing.cuh"
#include "kernels/cuda/launch.cuh"

namespace trt_ops::gpu {

template <class T>
__device__ void copy_vectors(T* to, const T* from, uint32_t count) {
  constexpr int kWidth = kVectorBytes / sizeof(T);
  for (uint32_t i = threadIdx.x * kWidth; i < count; i += kSortThreads * kWidth) {
    store(to + i, load<kWidth>(from + i));
  }
}

// As atomicAdd of 1, for a whole warp in which many lanes have the same `index`.
__device__ inline uint32_t take_together(uint32_t* counters, uint32_t index) {
  const uint32_t peers = __match_any_sync(kAllLanes, index), rank = rank_among(peers);
  const uint32_t first = rank == 0 ? atomicAdd(counters + index, __popc(peers)) : 0;
  return __shfl_sync(kAllLanes, first, __ffs(peers) - 1) + rank;
}

// A block counting-sorts one tile of one row. The tiles go last to first, so that counting can
// start on what is still in L2.
template <class Source, class Weight>
__global__ void __launch_bounds__(kSortThreads, sizeof(Weight) < sizeof(double) ? 2 : 1)
    sort_tiles(const __grid_constant__ Source source, const SortedTiles<Weight> sorted,
               const Slab slab) {
  using Scan = cub::BlockScan<uint32_t, kSortThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  constexpr int kRangesEach = kMaxRanges / kSortThreads;
  constexpr int kCrowdedLanes = 6;  // that share their neighbour's range
  constexpr uint32_t kLeftOut = kMaxRanges << 16;
  __shared__ typename Scan::TempStorage scan;
  __shared__ uint32_t next[kMaxRanges + 1];  // each range's items, and then its next free position
  const Ranges& ranges = sorted.ranges;
  uint16_t* const keys = zeroed_shared_memory<uint16_t>(0);
  Weight* const weights = reinterpret_cast<Weight*>(keys + ranges.tile_items);
  for (uint32_t range = threadIdx.x; range <= kMaxRanges; range += kSortThreads) next[range] = 0;
  __syncthreads();
  await_previous_kernel();
  release_next_kernel();
  if (blockIdx.x == 0 && threadIdx.x == 0) *sorted.taken = {};

  const uint32_t tile = ranges.tiles - 1 - blockIdx.x, row = tile / ranges.row_tiles;
  uint32_t places[kSortItems];  // the range above the key
  Weight my_weights[kSortItems];
#pragma unroll
  for (uint32_t& place : places) place = kLeftOut;
  const auto place = [&](int slot, uint32_t key, double weight) {
    const uint32_t cell = row * slab.bins + key, range = sorted.by_range_bins.divide(cell);
    if (key < slab.bins) places[slot] = range << 16 | (cell - range * ranges.bins);
    if constexpr (kWeighted<Weight>) my_weights[slot] = weight;
  };
  source.template visit_tile<kSortItems, Loads::kVectors>(
      row, int64_t{tile - row * ranges.row_tiles} * ranges.tile_items,
      {threadIdx.x, kSortThreads, static_cast<int32_t>(ranges.tile_items)}, slab, place);
#pragma unroll
  for (const uint32_t place : places) {
    if (place != kLeftOut) atomicAdd(next + (place >> 16), 1);
  }
  const bool like_neighbour = (shuffle_up(places[0], 1) ^ places[0]) >> 16 == 0;
  const bool crowded =
      __popc(__ballot_sync(kAllLanes, like_neighbour && places[0] != kLeftOut)) > kCrowdedLanes;
  __syncthreads();

  uint32_t starts[kRangesEach], kept;
  uint16_t* const published = sorted.starts + tile * (ranges.count + 1);
  for (int r = 0; r < kRangesEach; ++r) starts[r] = next[threadIdx.x * kRangesEach + r];
  Scan(scan).ExclusiveSum(starts, starts, kept);
  for (int r = 0; r < kRangesEach; ++r) {
    const uint32_t range = threadIdx.x * kRangesEach + r;
    next[range] = starts[r];
    if (range < ranges.count) published[range] = starts[r];
  }
  if (threadIdx.x == 0) published[ranges.count] = kept;
  __syncthreads();

  const auto scatter = [&](auto take) {
#pragma unroll
    for (int k = 0; k < kSortItems; ++k) {
      const uint32_t position = take(places[k]);
      if (places[k] == kLeftOut) continue;
      keys[position] = places[k];
      if constexpr (kWeighted<Weight>) weights[position] = my_weights[k];
    }
  };
  if (crowded) {
    scatter([&](uint32_t place) { return take_together(next, place >> 16); });
  } else {
    scatter(
        [&](uint32_t place) { return place == kLeftOut ? 0 : atomicAdd(next + (place >> 16), 1); });
  }
  __syncthreads();

  copy_vectors(sorted.keys + tile * ranges.tile_items, keys, kept);
  if constexpr (kWeighted<Weight>) {
    copy_vectors(sorted.weights + tile * ranges.tile_items, weights,
                 at::round_up<int>(kept, kKeysInVector));
  }
}

inline constexpr int kSharingThreads = 256;

// A block estimates one range's items from a sample of the tiles, and cuts them into shares. If
// there are several, it gives them zeroed totals.
template <class Accumulator, class Weight>
__global__ void __launch_bounds__(kSharingThreads)
    share_ranges(const SortedTiles<Weight> sorted, const Accumulator accumulator,
                 bool keep_totals) {
  using Reduce = cub::BlockReduce<uint32_t, kSharingThreads>;
  __shared__ typename Reduce::TempStorage reduce;
  __shared__ uint32_t count, first_total, first_extra;
  const Ranges& ranges = sorted.ranges;
  const uint32_t range = blockIdx.x, first_cell = range * ranges.bins, bins = sorted.bins_in(range);
  const uint32_t first_tile = first_cell / sorted.row_bins * ranges.row_tiles;
  const uint32_t end_tile = ((first_cell + bins - 1) / sorted.row_bins + 1) * ranges.row_tiles;
  const uint32_t first_sample = at::ceil_div(first_tile, ranges.sampling) + threadIdx.x;
  await_previous_kernel();
  release_next_kernel();

  uint32_t items = 0;
#pragma unroll
  for (int i = 0; i < kMaxSampledTiles; i += kSharingThreads) {
    const uint2 stretch = sorted.stretch((first_sample + i) * ranges.sampling, end_tile, range);
    items += stretch.y - stretch.x;
  }
  items = Reduce(reduce).Sum(items);
  if (threadIdx.x == 0) {
    count = max(at::ceil_div(items, ranges.quota), 1u);
    first_total = first_cell;
    if (count > 1) {
      first_extra = ranges.count + atomicAdd(&sorted.taken->extra_shares, count - 1);
      if (!sorted.totals_are_out) first_total = atomicAdd(&sorted.taken->totals, ranges.bins);
      sorted.finished[range] = 0;
    }
  }
  __syncthreads();
  for (uint32_t i = threadIdx.x; i < count; i += kSharingThreads) {
    sorted.shares[i == 0 ? range : first_extra + i - 1] = {static_cast<uint16_t>(range),
                                                           static_cast<uint16_t>(count),
                                                           first_tile + i, end_tile, first_total};
  }
  if (count == 1 || keep_totals) return;
  for (uint32_t bin = threadIdx.x; bin < bins; bin += kSharingThreads)
    accumulator.clear(first_total + bin);
}

}  // namespace trt_ops::gpu
