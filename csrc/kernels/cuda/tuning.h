// Every tuned constant of the CUDA kernels. All were measured on an H100 80GB HBM3.
#pragma once

#include <cstdint>

namespace trt_ops::gpu::tuning {

// Streaming kernels. One 16-byte vector a thread reaches the memory's limit.
inline constexpr int kMapThreads = 256;
// A lone dense input of middling size is up to 5% quicker with four, which puts most of it in
// flight at once.
constexpr bool takes_four_vectors(int64_t bytes) {
  return 3'000'000 < bytes && bytes <= 32'000'000;
}
// How far ahead they prefetch when they read vectors. While a launch has only a few waves of
// blocks, it is best to skip the 4.3 MB that the running wave reads anyway.
constexpr int64_t wide_lookahead_bytes(int64_t bytes) {
  constexpr int64_t kWave = 4'400'000;
  return bytes <= kWave ? 0 : bytes <= 32'000'000 ? kWave : 2'000'000;
}
// And when they read single bytes.
inline constexpr int64_t kByteLookaheadBytes = 3'000'000;
// With this few elements that are not whole vectors, a thread takes just one.
inline constexpr int64_t kMaxSingleElements = 1 << 17;
// Stores for each thread that reads single elements: more take too many registers.
constexpr int narrow_unroll(int element_bytes, int inputs) {
  return element_bytes == 4 && inputs == 1 ? 8 : inputs > 2 && element_bytes != 4 ? 2 : 4;
}
// Misaligned runs are slow at the two ends of the input, which decides a launch shorter than this.
inline constexpr int64_t kMinRunsCount = 1 << 21;

inline constexpr int64_t kSectorBytes = 32;
// A gather takes one word a thread if its input is this spread out.
inline constexpr int64_t kSparseBytesPerWord = 16;

inline constexpr int kTransposeTileLog2 = 11;
inline constexpr int64_t kMinTransposed = 1 << 19;

inline constexpr int kDiagThreads = 256;
// The values for so many threads are fetched in one burst, so that DRAM then only writes. Those of
// a longer stage would leave L2 before they are used.
inline constexpr uint32_t kDiagStageThreads = 1 << 20;

// Counting. A short row is cheap to reread, so its bins are cut into small slabs, which lets
// several blocks share an SM and overlap counting with writing.
inline constexpr int64_t kSmallSlab = 4096;
inline constexpr int64_t kSlabBytesPerItem = 8;
inline constexpr int64_t kMinSlab = 1024;
// Copies of a bin spare counts their bank conflicts, and sums the far dearer retries of a float64
// atomic. Clearing and folding them pays up to these ratios.
inline constexpr int64_t kItemsPerCopiedCount = 8;
inline constexpr int64_t kCopiedSumsPerItem = 4;

// Running sums come out of the counting kernel itself up to this many bins, and items a row.
inline constexpr int64_t kMaxScannedBins = 2048;
inline constexpr int64_t kMaxScannedItems = 1 << 16;

inline constexpr int kCacheThreads = 256;
inline constexpr int64_t kCacheBytes = 48 * 1024;
inline constexpr int kSortThreads = 512;
inline constexpr int kSortItems = 16;
inline constexpr int64_t kSortTile = kSortThreads * kSortItems;

// The counting planner's estimates: rates for each microsecond, and delays in microseconds.
inline constexpr double kDramBytes = 3.0e6;
inline constexpr double kL2Capacity = 32e6;
inline constexpr double kSmBytes = 90e3;
inline constexpr double kSmCounts = 14e3;
inline constexpr double kSmSums = 2e3;
inline constexpr double kSmSkippedSums = 5e3;
inline constexpr double kSmCells = 9e3;
inline constexpr double kAdjacentAtomics = 400e3;
inline constexpr double kScatteredAtomics = 80e3;
inline constexpr double kAtomicsOnOneBin = 45;
inline constexpr double kDramAtomics = 25e3;
inline constexpr double kMergeDelay = 1.0;
inline constexpr double kCacheDelay = 1.0;
inline constexpr double kHashDelay = 3.5;
inline constexpr double kBlockDelay = 0.25;
inline constexpr double kSortDelay = 7;

}  // namespace trt_ops::gpu::tuning
