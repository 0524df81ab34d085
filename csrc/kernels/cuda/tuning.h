// The tuned constants of map, gather and diag. All were measured on an H100 80GB HBM3.
#pragma once

#include <cstdint>

namespace trt_ops::gpu::tuning {

// Streaming kernels. One 16-byte vector per thread reaches the memory's limit.
inline constexpr int kMapThreads = 256;
// A lone dense input of middling size is up to 5% quicker with four, which puts most of it in
// flight at once.
constexpr bool takes_four_vectors(int64_t bytes) {
  return 3'000'000 < bytes && bytes <= 32'000'000;
}
// How far ahead they prefetch when they read vectors. While a launch has only a few waves of
// blocks, it is best to skip the 4.3 MB that the running wave reads anyway.
constexpr int64_t vector_lookahead_bytes(int64_t bytes) {
  constexpr int64_t kWave = 4'400'000;
  return bytes <= kWave ? 0 : bytes <= 32'000'000 ? kWave : 2'000'000;
}
// And when they read single bytes.
inline constexpr int64_t kByteLookaheadBytes = 3'000'000;
// With this few elements that are not whole vectors, a thread takes just one.
inline constexpr int64_t kMaxSingleElements = 1 << 17;
// Stores per thread when it reads single elements: more take too many registers.
constexpr int element_unroll(int element_bytes, int inputs) {
  return element_bytes == 4 && inputs == 1 ? 8 : inputs > 2 && element_bytes != 4 ? 2 : 4;
}
// Misaligned runs are slow at the two ends of the input, which decides a launch shorter than this.
inline constexpr int64_t kMinRunsCount = 1 << 21;

inline constexpr int64_t kSectorBytes = 32;
// A gather takes one word per thread if its input is this spread out.
inline constexpr int64_t kSparseBytesPerWord = 16;

inline constexpr int kTransposeTileLog2 = 11;
inline constexpr int64_t kMinTransposed = 1 << 19;

inline constexpr int kDiagThreads = 256;
// The values for so many threads are fetched in one burst, so that DRAM then only writes. Those of
// a longer stage would leave L2 before they are used.
inline constexpr uint32_t kDiagStageThreads = 1 << 20;

}  // namespace trt_ops::gpu::tuning
