// How the epilogue pass and its statistics divide [samples, rows, columns] among blocks.
//
// A thread takes V adjacent columns, threadIdx.x runs along a row and threadIdx.y across rows. So
// a thread keeps its V channels where they are interleaved, and otherwise has one per row.
#pragma once

#include <ATen/ceil_div.h>

#include <numeric>

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/pack.cuh"
#include "kernels/indexer.h"
#include "kernels/norm.h"

namespace trt_ops::gpu {

inline constexpr int kNormThreads = 256;
inline constexpr int kMaxTileChannels = 256;
inline constexpr int kMaxChannelVectors = kMaxTileChannels / 8;

struct Tiling {
  NormArgs pass;
  uint32_t channels;  // a joined row repeats them
  uint32_t row_tiles, column_tiles;
  Divider<uint32_t> by_row_tiles, by_column_tiles;

  struct Tile {
    uint32_t sample, row, column;
  };

  // Returns the number of blocks.
  unsigned divide(int64_t across_rows, int64_t along_rows) {
    const int64_t blocks = pass.samples * across_rows * along_rows;
    TORCH_CHECK(blocks <= INT32_MAX,
                "torch_trt_ops: too many samples for one call: ", pass.samples);
    by_row_tiles = Divider<uint32_t>(row_tiles = across_rows);
    by_column_tiles = Divider<uint32_t>(column_tiles = along_rows);
    return blocks;
  }

  __device__ Tile tile(uint32_t block) const {
    const uint32_t band = by_column_tiles.divide(block), sample = by_row_tiles.divide(band);
    return {sample, band - sample * row_tiles, block - band * column_tiles};
  }
};

// The block works out the coefficients of its channels, which are those of `rows` rows per thread
// if planar. A thread finds its i-th at i * blockDim.x + threadIdx.x if interleaved, and likewise
// by y.
template <class M, int V, bool Interleaved>
__device__ const Coefficients<M>* tabulate(const Tiling& tiling, uint32_t sample,
                                           uint32_t first_channel, int rows) {
  __shared__ Coefficients<M> table[kMaxTileChannels];
  const uint32_t channels = Interleaved ? blockDim.x * V : blockDim.y * rows;
#pragma unroll 1
  for (uint32_t i = threadIdx.y * blockDim.x + threadIdx.x; i < channels;
       i += blockDim.x * blockDim.y) {
    table[Interleaved ? i % V * blockDim.x + i / V : i] =
        tiling.pass.epilogue.coefficients<M>(sample, (first_channel + i) % tiling.channels);
  }
  __syncthreads();
  return table;
}

// The narrowest block, of at most `widest` threads, that covers a row in the fewest tiles.
inline unsigned even_width(int64_t vectors, int64_t widest) {
  return at::ceil_div(vectors, at::ceil_div(vectors, widest));
}

// Joins adjoining rows of interleaved channels, until they are whole vectors.
inline NormArgs with_rows_joined(NormArgs args, int64_t vector) {
  const int64_t joined = vector / std::gcd(args.columns, vector);
  if (!args.interleaved || args.rows % joined != 0 || !args.rows_adjoin()) return args;
  args.rows /= joined;
  args.columns *= joined;
  for (Sheets* operand : {&args.out, &args.x, &args.residual}) operand->row_stride *= joined;
  return args;
}

inline bool is_made_of_vectors(const NormArgs& args, int64_t vector) {
  return args.columns % vector == 0 && args.all_operands([&](const Sheets& s) {
    return s.column_stride == 1 && is_aligned(s.data, kVectorBytes) &&
           (args.rows == 1 || s.row_stride % vector == 0) &&
           (args.samples == 1 || s.sample_stride % vector == 0);
  });
}

// Calls `Kernel<T, V, Interleaved>::start(tiling, rest...)` with the widest V that fits.
template <template <class, int, bool> class Kernel, class... Rest>
void start_widest(const NormArgs& args, const Rest&... rest) {
  visit_floating(args.dtype, [&](auto tag) {
    using T = TRT_OPS_TYPE_OF(tag);
    constexpr int V = kVectorBytes / sizeof(T);
    const NormArgs joined = with_rows_joined(args, V);
    const bool wide = is_made_of_vectors(joined, V);
    const Tiling tiling{wide ? joined : args, static_cast<uint32_t>(args.channels())};
    if (args.interleaved) {
      (wide ? Kernel<T, V, true>::start : Kernel<T, 1, true>::start)(tiling, rest...);
    } else {
      (wide ? Kernel<T, V, false>::start : Kernel<T, 1, false>::start)(tiling, rest...);
    }
  });
}

}  // namespace trt_ops::gpu
