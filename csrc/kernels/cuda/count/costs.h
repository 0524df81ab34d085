// The counting planner's constants, measured on an H100 80GB HBM3. Elsewhere they only cost speed.
#pragma once

#include <cstdint>

namespace trt_ops::gpu::costs {

// A short row is cheap to reread, so its bins are cut into small slabs, which lets several blocks
// share an SM and overlap counting with writing.
inline constexpr int64_t kSmallSlabBins = 4096;
inline constexpr int64_t kMinSlabBins = 1024;
inline constexpr int64_t kSlabBytesPerItem = 8;
// Copies of a bin spare counts their bank conflicts, and sums the far dearer retries of a float64
// atomic. Clearing and folding them pays up to these ratios.
inline constexpr int64_t kItemsPerCopiedCount = 8;
inline constexpr int64_t kCopiedSumsPerItem = 4;
inline constexpr int64_t kCacheBytes = 48 * 1024;
// What a block of kSparse writes. Beyond the usual, its zeros leave L2 before its totals follow.
inline constexpr int64_t kMinSpanBytes = 8 * 1024, kUsualSpanBytes = 32 * 1024;
inline constexpr int64_t kSpanBytesPerByteRead = 4;
inline constexpr int64_t kMinTileItems = 2048, kMinShareItems = 16384;

// Scattered atomics stay in L2 while their totals take no more than this share of it.
inline constexpr double kUsableL2 = 0.43;
inline constexpr double kDramBytesPerUs = 3.0e6;
inline constexpr double kL2BytesPerUs = 5.0e6;
inline constexpr double kAdjacentAtomicsPerUs = 400e3;
inline constexpr double kSmBytesPerUs = 90e3;

// Fitted so that the planner chooses well on `python -m benchmarks counting`, whose ids are spread
// in six ways. A time is what a strategy takes however little it counts, beyond one launch.
struct Costs {
  // For one SM.
  double reads_per_us, adds_per_us, cells_per_us, block_us;
  double sparse_reads_per_us, sparse_adds_per_us, sorted_per_us, range_us;
  // Atomics in global memory.
  double scattered_per_us, one_bin_per_us, in_dram_per_us;
  double direct_us, sparse_us, merged_us, cached_us, sorted_us;
};

inline constexpr Costs kCounts{
    .reads_per_us = 22e3,
    .adds_per_us = 22e3,
    .cells_per_us = 17e3,
    .block_us = 0.17,
    .sparse_reads_per_us = 1.3e3,
    .sparse_adds_per_us = 710,
    .sorted_per_us = 2.5e3,
    .range_us = 3,
    .scattered_per_us = 120e3,
    .one_bin_per_us = 400,
    .in_dram_per_us = 100e3,
    .direct_us = 0.082,
    .sparse_us = 0.1,
    .merged_us = 1.2,
    .cached_us = 1.2,
    .sorted_us = 3.6,
};

inline constexpr Costs kSums{
    .reads_per_us = 1.6e3,
    .adds_per_us = 1.9e3,
    .cells_per_us = 24e3,
    .block_us = 0.069,
    .sparse_reads_per_us = 440,
    .sparse_adds_per_us = 1.7e3,
    .sorted_per_us = 860,
    .range_us = 1.7,
    .scattered_per_us = 130e3,
    .one_bin_per_us = 410,
    .in_dram_per_us = 110e3,
    .direct_us = 0.62,
    .sparse_us = 0.56,
    .merged_us = 2.5,
    .cached_us = 0.43,
    .sorted_us = 17,
};

inline constexpr double kConvertUs = 1.1;
inline constexpr double kHashedUs = 5;
inline constexpr double kHashedPerUs = 16e3;
inline constexpr double kBytesUs = 5.1;
inline constexpr double kSmByteCountsPerUs = 2.5e3;

}  // namespace trt_ops::gpu::costs
