// What the three kernels of Strategy::kSorted hand to each other.
#pragma once

#include "kernels/cuda/count/plan.h"
#include "kernels/indexer.h"

namespace trt_ops::gpu {

inline constexpr int kKeysInVector = 8;

struct NoWeight {};

template <class Weight>
inline constexpr bool kWeighted = !std::is_same_v<Weight, NoWeight>;

// A block's task: one range's items in every `count`-th of the tiles that hold its rows.
struct alignas(16) Share {
  uint16_t range, count;
  uint32_t first_tile, end_tile;
  uint32_t first_total;  // where the range's totals lie, if it has more than one share
};

struct Taken {
  uint32_t totals, extra_shares;
};

template <class Weight>
struct SortedTiles {
  uint16_t* keys;      // [tiles, tile_items]
  Weight* weights;     // [tiles, tile_items]
  uint16_t* starts;    // [tiles, ranges + 1]: where each range begins in the tile
  Share* shares;       // [ranges + extra_shares], starting with the first of each range
  uint32_t* finished;  // [ranges]: shares
  Taken* taken;
  Ranges ranges;
  uint32_t row_bins, cells;
  Divider<uint32_t> by_range_bins;
  bool totals_are_out;

  __device__ uint32_t bins_in(uint32_t range) const {
    return min(ranges.bins, cells - range * ranges.bins);
  }

  // The items of one range in one tile are [x, y) of `keys`. From `end_tile` on there are none.
  __device__ uint2 stretch(uint32_t tile, uint32_t end_tile, uint32_t range) const {
    if (tile >= end_tile) return {};
    const uint16_t* const bounds = starts + tile * (ranges.count + 1) + range;
    return {tile * ranges.tile_items + bounds[0], tile * ranges.tile_items + bounds[1]};
  }
};

}  // namespace trt_ops::gpu
