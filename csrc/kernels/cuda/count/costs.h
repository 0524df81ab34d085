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
// Scattered atomics stay in L2 while their totals take no more than this share of it.
inline constexpr double kUsableL2 = 0.61;

inline constexpr double kDramBytesPerUs = 3.0e6;
inline constexpr double kL2BytesPerUs = 5.0e6;
// For one SM.
inline constexpr double kSmBytesPerUs = 90e3;
inline constexpr double kSmCountsPerUs = 14e3;
inline constexpr double kSmSumsPerUs = 2e3;
inline constexpr double kSmSkippedSumsPerUs = 5e3;
inline constexpr double kSmCellsPerUs = 9e3;
// In global memory.
inline constexpr double kAdjacentAtomicsPerUs = 400e3;
inline constexpr double kScatteredAtomicsPerUs = 80e3;
inline constexpr double kOneBinAtomicsPerUs = 45;
inline constexpr double kDramAtomicsPerUs = 25e3;
// What a strategy takes however little it counts, beyond one launch.
inline constexpr double kMergeUs = 1.0;
inline constexpr double kCacheUs = 1.0;
inline constexpr double kHashUs = 3.5;
inline constexpr double kSortUs = 7;
inline constexpr double kBlockUs = 0.25;

}  // namespace trt_ops::gpu::costs
