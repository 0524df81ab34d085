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
inline constexpr double kUsableL2 = 0.44;
inline constexpr double kDramBytesPerUs = 3.0e6;
inline constexpr double kL2BytesPerUs = 5.0e6;
inline constexpr double kSmBytesPerUs = 90e3;

// Fitted so that the planner chooses well on `python -m benchmarks counting`, whose ids are spread
// in six ways. A time is what a strategy takes however little it counts, beyond one launch.
struct Costs {
  // For one SM.
  double reads_per_us, adds_per_us, cells_per_us, block_us;
  double sparse_reads_per_us, sparse_adds_per_us, sorted_per_us, range_us;
  // Atomics in global memory.
  double adjacent_per_us, scattered_per_us, one_bin_per_us, in_dram_per_us;
  double direct_us, sparse_us, merged_us, cached_us, sorted_us;
};

inline constexpr Costs kCounts{
    .reads_per_us = 14e3,
    .adds_per_us = 14e3,
    .cells_per_us = 15e3,
    .block_us = 0.15,
    .sparse_reads_per_us = 1.7e3,
    .sparse_adds_per_us = 600,
    .sorted_per_us = 4e3,
    .range_us = 3,
    .adjacent_per_us = 1000e3,
    .scattered_per_us = 160e3,
    .one_bin_per_us = 120,
    .in_dram_per_us = 100e3,
    .direct_us = 0.084,
    .sparse_us = 0.4,
    .merged_us = 1.2,
    .cached_us = 1,
    .sorted_us = 5,
};

inline constexpr Costs kSums{
    .reads_per_us = 1.5e3,
    .adds_per_us = 1.5e3,
    .cells_per_us = 4.5e3,
    .block_us = 0.076,
    .sparse_reads_per_us = 480,
    .sparse_adds_per_us = 460,
    .sorted_per_us = 600,
    .range_us = 1.7,
    .adjacent_per_us = 390e3,
    .scattered_per_us = 130e3,
    .one_bin_per_us = 120,
    .in_dram_per_us = 53e3,
    .direct_us = 0.62,
    .sparse_us = 1.6,
    .merged_us = 1.2,
    .cached_us = 0.78,
    .sorted_us = 7,
};

inline constexpr double kConvertUs = 0.7;
inline constexpr double kHashedUs = 5;
inline constexpr double kHashedPerUs = 20e3;
inline constexpr double kBytesUs = 3;
inline constexpr double kSmByteCountsPerUs = 4e3;

}  // namespace trt_ops::gpu::costs
