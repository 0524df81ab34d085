// Chooses how the GPU counts, by estimating each strategy's time from the problem's shape. Host
// arithmetic only. docs/counting.md explains the strategies and their terms.
#pragma once

#include <c10/util/llvmMathExtras.h>

#include <algorithm>
#include <string>

#include "kernels/count.h"
#include "kernels/cuda/runtime/device.h"

namespace trt_ops::gpu {

enum class Strategy { kDirect, kSparse, kMerged, kBytes, kCached, kHashed, kSorted };

// The source that can read the items.
enum class Reading { kAny, kPacked, kBytePairs };

// What the kernels are compiled for.
inline constexpr int kMaxThreads = 1024, kCacheThreads = 256, kSortThreads = 512;
inline constexpr int kLoadBatch = 8;      // items that a thread loads at once
inline constexpr int kAdjacentLoads = 4;  // or 16-byte vectors, where it can
inline constexpr int kSortItems = 16;     // of a thread
inline constexpr int kMaxRanges = 1024, kMaxSampledTiles = 1024, kMaxByteTables = 256;
inline constexpr int kCountBytes = 4, kSumBytes = 8, kFixedSumBytes = 16, kPeakBytes = 4;
inline constexpr int kOwnerBytes = 4, kHashSlotBytes = kSumBytes + kOwnerBytes, kBytesPerShare = 28;

// Running sums come out of the counting kernel itself up to this many bins, and items in a row.
inline constexpr int64_t kMaxScannedBins = 2048, kMaxScannedItems = 1 << 16;

struct Workload {
  int64_t rows, length, bins;
  Reading reading;
  int item_bytes;    // read for each item
  int sorted_bytes;  // written for each item by kSorted
  int cell_bytes;    // of a bin in shared memory
  int total_bytes;   // of a bin's total in global memory
  int out_bytes;     // of a bin in the result
  int tile_items;    // that a thread reads at once
  bool weighted;
  bool deterministic;  // sums, whose cells cannot be stored as the result
  bool totals_are_out;
  bool cumulative;
  int64_t scratch_bytes;
};

Workload workload_of(const CountArgs& args);

struct Plan {
  Strategy strategy;
  // The most rows x bins to count in one go, so that indices fit 32 bits and scratch its budget.
  int64_t window_cells;
  int64_t parts = 1;      // blocks that share a row's items
  int64_t slab_bins = 0;  // bins that one block holds, unless it holds all
  int lanes = 0;          // threads for each row
  int teams = 1;          // rows for each block
  int copies = 1;         // of each bin
  int slots_log2 = 0;     // of a block's hash table
  size_t shared_bytes = 0;
  double estimated_us = 0;
};

Plan plan_count(const Device& device, const Workload& workload);

// For tests and tuning: makes this thread use the strategy of that name wherever it fits, or with
// an empty name the quickest. Returns the name of the strategy that the thread chose last.
std::string force_strategy(std::string name);

// A hash table stays at most half full.
inline int hash_slots_log2(int64_t items) { return c10::llvm::Log2_64_Ceil(items) + 1; }

// Whether float32 holds every weight of this dtype exactly.
inline bool sorts_as_float(c10::ScalarType dtype) {
  return dtype == c10::kFloat || c10::elementSize(dtype) < sizeof(float);
}

// How kSorted divides one window.
struct Ranges {
  uint32_t tile_items, row_tiles, tiles;
  uint32_t count, bins;
  uint32_t blocks_per_sm;
  uint32_t sampling;      // every so many tiles are looked at to size a range
  uint32_t quota;         // of sampled items for one share
  uint32_t extra_shares;  // the most beyond one for each range

  // Only ranges with several shares need totals in global memory.
  int64_t shared_cells() const { return int64_t{std::min(extra_shares, count)} * bins; }

  int64_t sorting_bytes(int64_t sorted_bytes) const {
    return tiles * (tile_items * sorted_bytes + (count + 1) * sizeof(uint16_t)) +
           (count + extra_shares) * kBytesPerShare;
  }
};

Ranges plan_ranges(const Device& device, const Workload& workload, int64_t rows, int64_t cells);

}  // namespace trt_ops::gpu
