// The loops that add a block's items to their totals. Equal keys in a row, as in sorted ids or a
// segmentation, would each wait for the store of the one before, so runs of them get special care.
#pragma once

#include "kernels/cpu/item_blocks.h"

namespace trt_ops::cpu {

// Items are added in unrolled groups of this many. An item's place in its group is its lane.
inline constexpr int kGroupItems = 16;

// Guesses whether runs are longer than `2 * Step` items, so that other blocks pay for no search.
// It looks at the first keys only, since later ones may not be in cache yet.
template <int Step, class Block>
bool has_runs(const Block& block) {
  const auto probe = [](auto* at) { return (at[0] == at[Step]) & (at[0] == at[2 * Step]); };
  return block.count >= 4 * kGroupItems &&
         (probe(block.keys) | probe(block.keys + 2 * kGroupItems));
}

template <class Block>
bool has_long_runs(const Block& block) {
  return has_runs<kGroupItems - 1>(block);
}

template <class Key>
bool is_run(const Key* group) {
  Key differences = 0;
#pragma GCC unroll 1  // or GCC unrolls it instead of vectorising it
  for (int i = 0; i < kGroupItems; ++i) differences |= group[i] ^ group[0];
  return differences == 0;
}

template <class Total, class Block>
Total total_of_group(const Block& block, int64_t first) {
  Total sums[4] = {};
  for (int i = 0; i < kGroupItems; ++i) sums[i % 4] += block.weights[first + i];
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

// Whether the block's totals miss L2, which the core looks too few items ahead to hide. Sorted ids
// need no help, and their first keys lie close together.
template <class Block>
bool misses_cache(const Block& block, uint64_t bytes_of_totals) {
  constexpr uint64_t kL2Bytes = 1 << 20, kCloseBins = 256;
  return bytes_of_totals > kL2Bytes && block.count >= kGroupItems &&
         static_cast<uint64_t>(block.keys[kGroupItems - 1]) - block.keys[0] > kCloseBins;
}

// Asks for the totals of the group at `first`, if the block has a whole one there.
template <class Block, class TotalFor>
void prefetch_totals(const Block& block, int64_t first, TotalFor total_for) {
  if (first + kGroupItems > block.count) return;
#pragma GCC unroll 16
  for (int lane = 0; lane < kGroupItems; ++lane)
    __builtin_prefetch(&total_for(first + lane, lane), 1);
}

// Splits a block into groups. Calls `add_run(first)` for some whose keys are all equal, and
// `add_items(first, items)` for the rest. `items` is a constant except in a last, short group.
// Item i belongs to `total_for(i, lane)`, which is one of `bins`.
template <class Block, class TotalFor, class AddRun, class AddItems>
void for_each_group(const Block& block, uint64_t bins, TotalFor total_for, AddRun add_run,
                    AddItems add_items) {
  // Skewed ids miss seldom, so it takes this many to keep several misses in flight.
  constexpr int64_t kItemsAhead = 256;
  const bool prefetches = misses_cache(block, bins * sizeof(total_for(0, 0)));
  for (int64_t first = 0; prefetches && first < kItemsAhead; first += kGroupItems)
    prefetch_totals(block, first, total_for);

  const bool looks_for_runs = has_long_runs(block);
  int64_t first = 0;
  for (; first + kGroupItems <= block.count; first += kGroupItems) {
    block.prefetch(first);
    if (prefetches) prefetch_totals(block, first + kItemsAhead, total_for);
    if (looks_for_runs && is_run(block.keys + first)) {
      add_run(first);
    } else {
      add_items(first, kGroupItems);
    }
  }
  add_items(first, block.count - first);
}

// Adds the weight of each item i to `total_for(i, lane)`, which is one of `bins`.
template <class Total, class Block, class TotalFor>
void add_block(const Block block, uint64_t bins, TotalFor total_for) {
  const auto add = [=](int64_t i, int lane) { total_for(i, lane) += block.weights[i]; };
  if (block.count == kBlockItems && has_runs<1>(block) && !has_long_runs(block)) {
    // Each lane takes a stretch of its own, so that the lanes wait at the same time.
    constexpr int kStretch = kBlockItems / kGroupItems;
    for (int step = 0; step < kStretch; ++step) {
      block.prefetch(step * kGroupItems);
#pragma GCC unroll 16
      for (int lane = 0; lane < kGroupItems; ++lane) add(lane * kStretch + step, lane);
    }
    return;
  }
  const auto add_run = [=](int64_t first) {
    total_for(first, 0) += total_of_group<Total>(block, first);
  };
  for_each_group(block, bins, total_for, add_run, [=](int64_t first, int items) {
#pragma GCC unroll 16
    for (int lane = 0; lane < kGroupItems; ++lane) {
      if (lane == items) break;
      add(first + lane, lane);
    }
  });
}

}  // namespace trt_ops::cpu
