// A source feeds a team of threads one tile of a row. `visit(slot, key, weight)` gets each item's
// bin within the slab, or `slab.bins` for an item to leave out. All threads of a team make the same
// calls, but a slot that lies past the row's end for all of them may be skipped.
//
// Counting may begin while the totals are still being zeroed, so all loads go past L1.
#pragma once

#include <ATen/ceil_div.h>

#include "kernels/cuda/count/plan.h"
#include "kernels/cuda/pack.cuh"

namespace trt_ops::gpu {

struct Slab {
  uint64_t first;
  uint32_t bins;
};

struct Team {
  uint32_t lane, lanes;
  int32_t tile;  // items: K for each lane, or fewer to spread a short row over more blocks
};

// How a source may load a tile. With kSingle, a warp's items in each slot are adjacent.
enum class Loads { kVectors, kSingle };

// The largest tile, up to `most` items for each lane, that leaves no part of a row idle.
inline int32_t tile_items(int64_t length, int64_t parts, int64_t lanes, int64_t most) {
  return lanes * std::min(most, at::ceil_div(length, parts * lanes));
}

// Calls `visit` with a thread's items in a tile, as a constant. A short kernel spends its time on
// fetching instructions, so it is worth having without the unrolling.
template <class Visitor>
void visit_items_each(bool several, Visitor visit) {
  several ? visit(std::integral_constant<int, kLoadBatch>{})
          : visit(std::integral_constant<int, 1>{});
}

// Visits tiles `part`, `part + parts` and so on.
template <int K, Loads How, class Source, class Visitor>
__device__ void visit_part(const Source& source, uint32_t row, uint32_t part, uint32_t parts,
                           Team team, Slab slab, Visitor visit) {
  const int64_t tile = team.tile;
  for (int64_t begin = part * tile; begin < source.span(); begin += parts * tile) {
    source.template visit_tile<K, How>(row, begin, team, slab, visit);
  }
}

}  // namespace trt_ops::gpu
