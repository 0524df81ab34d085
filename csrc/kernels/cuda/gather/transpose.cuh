// Gathers through tiles in shared memory, where the input is densest along an outer dimension.
#pragma once

#include <ATen/ceil_div.h>

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/map/pieces.cuh"
#include "kernels/cuda/tuning.h"

namespace trt_ops::gpu {

// The output seen as [batch, rows, columns], where the input is densest along the rows.
struct Transposition {
  using Offsets = Indexer<Index, int64_t, Shallow::kMaxRank>;

  Offsets batch_offset, column_offset;
  int64_t row_stride;
  Index rows, columns;
  int tile_rows_log2;
  Index row_tiles, column_tiles;
  Divider<Index> by_row_tiles, by_column_tiles;
};

inline constexpr int kTile = 1 << tuning::kTransposeTileLog2;
inline constexpr int kMaxTileRowsLog2 = 5;

// A block reads one tile along its rows and writes it along its columns.
template <class Word>
__global__ void __launch_bounds__(tuning::kMapThreads)
    transpose(Word* out, const Word* in, const __grid_constant__ Transposition plan) {
  constexpr int kEach = kTile / tuning::kMapThreads;
  constexpr int kPadding = sizeof(Word) < 4 ? 4 / sizeof(Word) : 1;  // shifts each row by a bank
  __shared__ Pack<Word, 1> tile[kTile + (kPadding << kMaxTileRowsLog2)];
  const int columns_log2 = tuning::kTransposeTileLog2 - plan.tile_rows_log2;
  const Index pitch = (1 << columns_log2) + kPadding;

  const Index strip = plan.by_row_tiles.divide(blockIdx.x);
  const Index batch = plan.by_column_tiles.divide(strip);
  const Index first_row = (blockIdx.x - strip * plan.row_tiles) << plan.tile_rows_log2;
  const Index first_column = (strip - batch * plan.column_tiles) << columns_log2;

  const Index row = threadIdx.x & ((1 << plan.tile_rows_log2) - 1);
  const auto column = [&](int n) {
    return (threadIdx.x + n * tuning::kMapThreads) >> plan.tile_rows_log2;
  };
  Index index[kEach];
  int64_t offset[kEach];
#pragma unroll
  for (int n = 0; n < kEach; ++n) index[n] = min(first_column + column(n), plan.columns - 1);
  plan.column_offset.locate(index, offset);
  in += plan.batch_offset(batch) + min(first_row + row, plan.rows - 1) * plan.row_stride;
  await_previous_kernel();
#pragma unroll
  for (int n = 0; n < kEach; ++n) tile[row * pitch + column(n)] = load<1>(in + offset[n]);
  __syncthreads();

  out += (batch * plan.rows + first_row) * plan.columns + first_column;
#pragma unroll
  for (int n = 0; n < kEach; ++n) {
    const Index slot = threadIdx.x + n * tuning::kMapThreads;
    const Index r = slot >> columns_log2, c = slot & ((1 << columns_log2) - 1);
    if (first_row + r < plan.rows && first_column + c < plan.columns) {
      store(out + r * plan.columns + c, tile[r * pitch + c]);
    }
  }
}

inline const Dim* densest_of(const Dims& dims) {
  return std::min_element(dims.begin(), dims.end(), [](const Dim& a, const Dim& b) {
    return a.stride != 0 && (b.stride == 0 || std::abs(a.stride) < std::abs(b.stride));
  });
}

// Returns false, having done nothing, unless tiles save memory traffic and are mostly full.
template <class Word>
bool try_transpose(const Piece<1>& piece) {
  const Dims& dims = piece.in_dims[0];
  const int64_t count = piece.count;
  if (count < tuning::kMinTransposed || dims.size() > Shallow::kMaxRank) return false;
  const Dim* const densest = densest_of(dims);
  if (std::abs(densest->stride) * int64_t{sizeof(Word)} >= tuning::kSectorBytes) return false;

  Transposition plan;
  plan.rows = densest->size;
  plan.row_stride = densest->stride;
  plan.columns = 1;
  for (const Dim* dim = dims.begin(); dim != densest; ++dim) plan.columns *= dim->size;
  plan.tile_rows_log2 = std::min<int>(c10::llvm::Log2_32_Ceil(plan.rows), kMaxTileRowsLog2);
  const Index tile_columns = kTile >> plan.tile_rows_log2;
  plan.row_tiles = at::ceil_div(plan.rows, Index{1} << plan.tile_rows_log2);
  plan.column_tiles = at::ceil_div(plan.columns, tile_columns);
  const int64_t tiles = count / plan.rows / plan.columns * plan.row_tiles * plan.column_tiles;
  if (2 * count < tiles * kTile) return false;

  Dims batch_dims(densest + 1, dims.end());
  if (batch_dims.empty()) batch_dims.push_back({1, 0});
  plan.batch_offset = Transposition::Offsets(batch_dims);
  plan.column_offset = Transposition::Offsets(Dims(dims.begin(), densest));
  plan.by_row_tiles = Divider<Index>(plan.row_tiles);
  plan.by_column_tiles = Divider<Index>(plan.column_tiles);

  launch<transpose<Word>>(current_device(), Launch::alone(tiles, tuning::kMapThreads),
                          reinterpret_cast<Word*>(piece.views.out.data),
                          reinterpret_cast<const Word*>(piece.views.in[0].data), plan);
  return true;
}

}  // namespace trt_ops::gpu
