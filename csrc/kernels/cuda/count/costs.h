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
// A second block on each SM doubles the flush, which only few bins or slow counting make up for.
inline constexpr int64_t kFewBins = 128;
inline constexpr double kLongReadUs = 20;
inline constexpr int64_t kCacheBytes = 48 * 1024;
// What a block of kSparse writes. Beyond the usual, its zeros leave L2 before its totals follow.
inline constexpr int64_t kMinSpanBytes = 8 * 1024, kUsualSpanBytes = 32 * 1024;
inline constexpr int64_t kSpanBytesPerByteRead = 4;
inline constexpr int64_t kMinTileItems = 2048, kMinShareItems = 16384;

// Scattered atomics stay in L2 while their totals take no more than this share of it.
inline constexpr double kUsableL2 = 0.44;
inline constexpr double kDramBytesPerUs = 3.0e6;
inline constexpr double kL2BytesPerUs = 6.9e6;
inline constexpr double kRereadBytesPerUs = 4.6e6;  // by several blocks at about the same time
inline constexpr double kLateStoresPerUs = 120e3;   // of single cells, whose sectors have left L2
inline constexpr double kAdjacentAtomicsPerUs = 400e3;
inline constexpr double kScatteredAtomicsPerUs = 110e3;
inline constexpr double kOneBinAtomicsPerUs = 300;
inline constexpr double kSmBytesPerUs = 76e3;

// Fitted so that the planner chooses well on `python -m benchmarks counting`, whose ids are spread
// in six ways. A time is what a strategy takes however little it counts, beyond one launch.
struct Costs {
  // For one SM.
  double reads_per_us, any_reads_per_us, adds_per_us, cells_per_us, block_us;
  double sparse_reads_per_us, sparse_adds_per_us, sorted_per_us, range_us;
  double in_dram_per_us;  // atomics on totals that have left L2
  double direct_us, sparse_us, merged_us, sorted_us;
};

inline constexpr Costs kCounts{
    .reads_per_us = 26e3,
    .any_reads_per_us = 3.1e3,
    .adds_per_us = 28e3,
    .cells_per_us = 8.2e3,
    .block_us = 0.35,
    .sparse_reads_per_us = 710,
    .sparse_adds_per_us = 1.4e3,
    .sorted_per_us = 1.9e3,
    .range_us = 3.1,
    .in_dram_per_us = 68e3,
    .direct_us = 0.053,
    .sparse_us = 0.21,
    .merged_us = 0.88,
    .sorted_us = 3.2,
};

inline constexpr Costs kSums{
    .reads_per_us = 2.3e3,
    .any_reads_per_us = 1.6e3,
    .adds_per_us = 1.6e3,
    .cells_per_us = 4e3,
    .block_us = 0.062,
    .sparse_reads_per_us = 500,
    .sparse_adds_per_us = 1.7e3,
    .sorted_per_us = 680,
    .range_us = 1.7,
    .in_dram_per_us = 90e3,
    .direct_us = 0.27,
    .sparse_us = 0.66,
    .merged_us = 0.67,
    .sorted_us = 7.5,
};

inline constexpr double kAnyItemsUs = 1.5;  // for the longer code that reads any dtype and stride
inline constexpr double kConvertUs = 0.71;
inline constexpr double kCachedUs = 1.1;
inline constexpr double kCacheBlockUs = 0.2;
inline constexpr double kHashedUs = 2.9;
inline constexpr double kHashedPerUs = 76e3;
inline constexpr double kLateHitsPerUs = 65e3;  // on a result that has left L2
inline constexpr double kBytesUs = 3.8;
inline constexpr double kSmByteCountsPerUs = 2.4e3;

}  // namespace trt_ops::gpu::costs
