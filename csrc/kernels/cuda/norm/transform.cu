// The epilogue as a pass of its own.
#include "kernels/cuda/norm/tiling.cuh"
#include "kernels/kernels.h"

namespace trt_ops::gpu {
namespace {

template <int V>
constexpr int kRowsPerThread = V > 1 ? 4 : 8;

// A block starts all its loads, and while they are in flight works out its channels' coefficients.
template <class T, int V, bool Interleaved>
__global__ void __launch_bounds__(kNormThreads, sizeof(T) < 8 ? 3 : 2)
    transform(const __grid_constant__ Tiling tiling) {
  using M = opmath_type<T>;
  using Bits = Raw<sizeof(T) * V>;
  constexpr int kRows = kRowsPerThread<V>;
  const NormArgs& pass = tiling.pass;
  const Epilogue& epilogue = pass.epilogue;

  // Backwards: x is usually fresh from the previous kernel, and its end is still in L2.
  const Tiling::Tile tile = tiling.tile(gridDim.x - 1 - blockIdx.x);
  const int64_t first_row = int64_t{tile.row} * blockDim.y * kRows;
  const int64_t first_column = int64_t{tile.column} * blockDim.x * V;
  const int64_t row = first_row + threadIdx.y, column = first_column + threadIdx.x * V;
  const int rows_left = column < pass.columns ? min(pass.rows - row, int64_t{INT32_MAX}) : 0;
  const auto has_row = [&](int r) { return r * static_cast<int>(blockDim.y) < rows_left; };
  const auto address = [&](const Sheets& operand, int r) {
    T* const first = operand.at<T>(tile.sample, row, column);
    return reinterpret_cast<Bits*>(first + r * (blockDim.y * operand.row_stride));
  };

  await_previous_kernel();
  release_next_kernel();
  Bits xs[kRows] = {}, residuals[kRows] = {};
#pragma unroll
  for (int r = 0; r < kRows; ++r) {
    if (has_row(r)) xs[r] = *address(pass.x, r);
    if (has_row(r) && epilogue.has_residual) residuals[r] = *address(pass.residual, r);
  }

  const Coefficients<M>* const table = tabulate<M, V, Interleaved>(
      tiling, tile.sample, Interleaved ? first_column : first_row, kRows);
  Coefficients<M> mine[Interleaved ? V : kRows];
#pragma unroll
  for (int i = 0; i < (Interleaved ? V : kRows); ++i) {
    mine[i] = table[Interleaved ? i * blockDim.x + threadIdx.x : i * blockDim.y + threadIdx.y];
  }
  // Few values at a time, which leaves registers for a third block on the SM.
  constexpr int kAtOnce = V > 1 ? 1 : kRows;
#pragma unroll
  for (int first = 0; first < kRows; first += kAtOnce) {
    M values[kAtOnce * V];
    Pack<T, V> added[kAtOnce];
#pragma unroll
    for (int r = 0; r < kAtOnce; ++r) {
      const auto x = from_bits<Pack<T, V>>(sealed(xs[first + r]));
      added[r] = from_bits<Pack<T, V>>(sealed(residuals[first + r]));
#pragma unroll
      for (int v = 0; v < V; ++v) values[r * V + v] = x.value[v];
    }
    epilogue.apply<M>(
        values, [&](int i) { return mine[Interleaved ? i % V : first + i / V]; },
        [&](int i) -> M { return added[i / V].value[i % V]; });
#pragma unroll
    for (int r = 0; r < kAtOnce; ++r) {
      if (has_row(first + r))
        store_rounded<V>(reinterpret_cast<T*>(address(pass.out, first + r)), values + r * V);
    }
  }
}

template <class T, int V, bool Interleaved>
struct Transform {
  static void start(Tiling tiling) {
    constexpr int kRows = kRowsPerThread<V>;
    const int64_t vectors = tiling.pass.columns / V, rows = tiling.pass.rows;
    // Fewer channels mean fewer coefficients to work out for as many elements.
    const unsigned width = even_width(vectors, Interleaved ? kMaxChannelVectors : kNormThreads);
    const unsigned height = std::min<int64_t>(
        kNormThreads / width,
        Interleaved ? kNormThreads : std::min<int64_t>(kMaxTileChannels / kRows, rows));
    const unsigned blocks = tiling.divide(at::ceil_div<int64_t>(rows, height * kRows),
                                          at::ceil_div<int64_t>(vectors, width));
    launch<transform<T, V, Interleaved>>(current_device(), {blocks, {width, height}}, tiling);
  }
};

}  // namespace

void run(const NormArgs& args) { start_widest<Transform>(args); }

}  // namespace trt_ops::gpu
