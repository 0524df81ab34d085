// Means and variances by Welford's update and Chan's merge, which never subtract large sums. The
// order of all merges is fixed, so results repeat bit for bit.
#include "kernels/cuda/norm/tiling.cuh"
#include "kernels/cuda/runtime/scratch.h"
#include "kernels/kernels.h"

namespace trt_ops::gpu {
namespace {

constexpr int kLoadsInFlight = 4;
constexpr int kBlocksPerSm = 2;

// Counts are whole numbers, so the quick division's range is enough.
__device__ inline float quotient(float a, float b) { return __fdividef(a, b); }
__device__ inline double quotient(double a, double b) { return a / b; }

// Of N channels with as many values each.
template <class M, int N = 1>
struct Moments {
  M count, mean[N], squares[N];  // of the distances from the mean

  __device__ Moments<M> channel(int n) const { return {count, {mean[n]}, {squares[n]}}; }

  __device__ void merge(const Moments& other) {
    if (other.count == 0) return;
    const M share = count == 0 ? 1 : quotient(other.count, count + other.count),
            weight = count * share;
#pragma unroll
    for (int n = 0; n < N; ++n) {
      const M distance = other.mean[n] - mean[n];
      squares[n] += other.squares[n] + distance * (distance * weight);
      mean[n] += distance * share;
    }
    count += other.count;
  }

  __device__ void add(const M* values) {
    count += 1;
    const M share = count == 1 ? 1 : quotient(M{1}, count);
#pragma unroll
    for (int n = 0; n < N; ++n) {
      const M distance = values[n] - mean[n];
      mean[n] += distance * share;
      squares[n] += distance * (values[n] - mean[n]);
    }
  }
};

// Merges over `size` threads that lie `stride` apart in the block. The first gets the result.
template <class M, int N>
__device__ void merge_across(Moments<M, N>& mine, uint32_t index, uint32_t size, uint32_t stride) {
  __shared__ Moments<M, N> posted[kNormThreads];
  const uint32_t thread = threadIdx.y * blockDim.x + threadIdx.x;
#pragma unroll 1
  while (size > 1) {
    const uint32_t kept = (size + 1) / 2;
    if (index >= kept && index < size) posted[thread] = mine;
    __syncthreads();
    if (index + kept < size) mine.merge(posted[thread + kept * stride]);
    size = kept;
  }
}

// The tiles along the positions deal them out in turns. Each leaves one partial result for every
// channel that it holds, in [samples, channels, parts].
template <class T, int V, bool Interleaved>
__global__ void __launch_bounds__(kNormThreads, kBlocksPerSm)
    find_partial_moments(const __grid_constant__ Tiling tiling, Moments<opmath_type<T>>* partials,
                         uint32_t parts) {
  using M = opmath_type<T>;
  using Bits = Raw<sizeof(T) * V>;
  constexpr int kChannels = Interleaved ? V : 1;
  const NormArgs& pass = tiling.pass;
  const Tiling::Tile tile = tiling.tile(blockIdx.x);
  const int64_t row = int64_t{tile.row} * blockDim.y + threadIdx.y;
  const int64_t column = (int64_t{tile.column} * blockDim.x + threadIdx.x) * V;
  const uint32_t first_channel = Interleaved ? column : row;
  const bool has_channel = Interleaved ? column < pass.columns : row < pass.rows;
  const int64_t step =
      Interleaved ? tiling.row_tiles * blockDim.y : tiling.column_tiles * blockDim.x * V;
  const int64_t stride = step * (Interleaved ? pass.x.row_stride : pass.x.column_stride);
  int64_t left = !has_channel ? 0 : Interleaved ? pass.rows - row : pass.columns - column;
  const T* x = pass.x.at<T>(tile.sample, row, column);

  await_previous_kernel();
  release_next_kernel();
  const Coefficients<M>* const table = tabulate<M, V, Interleaved>(
      tiling, tile.sample, first_channel - (Interleaved ? threadIdx.x * V : threadIdx.y), 1);
  Coefficients<M> coefficients[kChannels];
#pragma unroll
  for (int c = 0; c < kChannels; ++c) {
    const Coefficients<M> all = table[Interleaved ? c * blockDim.x + threadIdx.x : threadIdx.y];
    coefficients[c] = {all.offset, 1, 0, all.slope};
  }
  // Stated here, so that the compiler drops the steps that cannot occur.
  Epilogue steps = pass.epilogue;
  steps.has_residual = false;
  steps.order = Order::kActNormAdd;
  Moments<M, V> lanes{};
  for (; left > 0; left -= kLoadsInFlight * step, x += kLoadsInFlight * stride) {
    Bits loaded[kLoadsInFlight] = {};
#pragma unroll
    for (int l = 0; l < kLoadsInFlight; ++l) {
      if (l * step < left) loaded[l] = *reinterpret_cast<const Bits*>(x + l * stride);
    }
    M values[kLoadsInFlight * V];
#pragma unroll
    for (int l = 0; l < kLoadsInFlight; ++l) {
      const auto pack = from_bits<Pack<T, V>>(sealed(loaded[l]));
#pragma unroll
      for (int v = 0; v < V; ++v) values[l * V + v] = pack.value[v];
    }
    steps.apply<M>(
        values, [&](int i) { return coefficients[i % kChannels]; }, [](int) { return M{}; });
#pragma unroll
    for (int l = 0; l < kLoadsInFlight; ++l) {
      if (l * step < left) lanes.add(values + l * V);
    }
  }

  Moments<M, kChannels> mine{};
  if constexpr (Interleaved) {
    mine = lanes;
  } else {
#pragma unroll
    for (int v = 0; v < V; ++v) mine.merge(lanes.channel(v));
  }
  const uint32_t index = Interleaved ? threadIdx.y : threadIdx.x;
  merge_across(mine, index, Interleaved ? blockDim.y : blockDim.x, Interleaved ? blockDim.x : 1);
  if (index > 0 || !has_channel) return;
#pragma unroll
  for (int c = 0; c < kChannels; ++c) {
    const uint32_t repeat = (first_channel + c) / tiling.channels;
    const uint32_t channel = first_channel + c - repeat * tiling.channels;
    const uint32_t part = Interleaved ? repeat * tiling.row_tiles + tile.row : tile.column;
    partials[(int64_t{tile.sample} * tiling.channels + channel) * parts + part] = mine.channel(c);
  }
}

// A block merges the adjacent partial results of one group.
template <class M>
__global__ void __launch_bounds__(kNormThreads)
    merge_groups(const Moments<M>* partials, int64_t per_group, M* mean, M* var) {
  Moments<M> mine{};
  partials += blockIdx.x * per_group;
  await_previous_kernel();
  release_next_kernel();
#pragma unroll 4
  for (int64_t i = threadIdx.x; i < per_group; i += blockDim.x) mine.merge(partials[i]);
  merge_across(mine, threadIdx.x, blockDim.x, 1);
  if (threadIdx.x > 0) return;
  mean[blockIdx.x] = mine.mean[0];
  var[blockIdx.x] = mine.squares[0] / mine.count;
}

template <class T, int V, bool Interleaved>
struct FindMoments {
  static void start(Tiling tiling, const MomentsArgs& args) {
    using M = opmath_type<T>;
    const Device& device = current_device();
    const NormArgs& pass = tiling.pass;
    const int64_t vectors = pass.columns / V;
    const unsigned width = Interleaved ? even_width(vectors, kMaxChannelVectors)
                                       : std::clamp<int64_t>(vectors / 16, 1, kNormThreads);
    const unsigned height = std::min<int64_t>(kNormThreads / width, pass.rows);
    int64_t row_tiles = at::ceil_div<int64_t>(pass.rows, height);
    int64_t column_tiles = at::ceil_div<int64_t>(vectors, width);
    // Along the positions, only as many as fill the GPU.
    int64_t& dealt = Interleaved ? row_tiles : column_tiles;
    const int64_t others = pass.samples * (Interleaved ? column_tiles : row_tiles);
    dealt = std::min(at::ceil_div<int64_t>(dealt, kLoadsInFlight),
                     std::max<int64_t>(kBlocksPerSm * device.multiprocessors / others, 1));
    const int64_t parts = dealt * (pass.channels() / tiling.channels);
    const int64_t per_group = tiling.channels / args.groups * parts;
    const int64_t groups = pass.samples * args.groups;

    const Scratch scratch = allocate_scratch(groups * per_group * sizeof(Moments<M>));
    auto* const partials = reinterpret_cast<Moments<M>*>(scratch.get());
    const unsigned blocks = tiling.divide(row_tiles, column_tiles);
    launch<find_partial_moments<T, V, Interleaved>>(device, {blocks, {width, height}}, tiling,
                                                    partials, parts);
    launch<merge_groups<M>>(
        device, {dim3(groups), dim3(std::min<int64_t>(per_group, kNormThreads))}, partials,
        per_group, reinterpret_cast<M*>(args.mean), reinterpret_cast<M*>(args.var));
  }
};

}  // namespace

void run(const MomentsArgs& args) { start_widest<FindMoments>(args.pass, args); }

}  // namespace trt_ops::gpu
