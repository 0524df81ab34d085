// The frame of both tensor-core kernels: a block stays on its SM and walks over tiles, with two
// warpgroups that compute and two threads of a third that feed them.
#pragma once

#include <cuda/ptx>

#include "kernels/cuda/conv/boxes.cuh"
#include "kernels/cuda/conv/geometry.h"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/pack.cuh"
#include "kernels/indexer.h"

namespace trt_ops::gpu {

inline constexpr int kWarpgroup = 128, kComputingThreads = 2 * kWarpgroup;
inline constexpr int kBlockThreads = kComputingThreads + kWarpgroup;

struct Pixel {
  int32_t sample, y, x;
};

// Each layer starts where the one before it ended, on the pixels that are still in L2.
inline bool next_walk_is_backward() {
  thread_local bool backward = false;
  return backward = !backward;
}

// A team of blocks shares out the tiles for one range of output channels.
class TileWalk {
 public:
  TileWalk() = default;

  TileWalk(const ConvShape& shape, Pixel tile_size, int tile_channels, uint32_t team)
      : size_(tile_size),
        channel_tiles_(at::ceil_div(shape.outputs, tile_channels)),
        team_(team),
        down_(at::ceil_div(shape.y.out, size_.y)),
        across_(at::ceil_div(shape.x.out, size_.x)),
        tiles_(at::ceil_div(shape.samples, size_.sample) * down_ * across_),
        by_channel_tiles_(channel_tiles_),
        by_team_(team_),
        by_down_(down_),
        by_across_(across_),
        backward_(next_walk_is_backward()) {}

  uint32_t channel_tiles() const { return channel_tiles_; }
  uint32_t blocks() const { return team_ * channel_tiles_; }

  __device__ uint32_t channel_tile() const { return blockIdx.x - member() * channel_tiles_; }
  __device__ uint32_t own_tiles() const { return by_team_.divide(tiles_ - member() + team_ - 1); }

  // Of this block's tile number `index`. Past its last, that lies past the last sample.
  __device__ Pixel corner(uint32_t index) const {
    uint32_t tile = member() + index * team_;
    if (backward_ && tile < tiles_) tile = tiles_ - 1 - tile;
    const uint32_t band = by_across_.divide(tile), stack = by_down_.divide(band);
    return {static_cast<int32_t>(stack * size_.sample),
            static_cast<int32_t>((band - stack * down_) * size_.y),
            static_cast<int32_t>((tile - band * across_) * size_.x)};
  }

 private:
  __device__ uint32_t member() const { return by_channel_tiles_.divide(blockIdx.x); }

  Pixel size_;
  uint32_t channel_tiles_, team_, down_, across_, tiles_;
  Divider<uint32_t> by_channel_tiles_, by_team_, by_down_, by_across_;
  bool backward_;
};

// A layer's filter is in DRAM when its turn comes, and the kernels read it a little at a time.
class FilterSpan {
 public:
  FilterSpan() = default;

  explicit FilterSpan(const ConvArgs& args) : data_(args.filter.data) {
    const ConvShape& s = args.shape;
    if (s.has_tidy_filter) bytes_ = int64_t{2} * s.outputs * s.inputs * s.y.taps * s.x.taps;
  }

  // All threads share the work. It need not wait for the previous kernel, since it reads nothing.
  __device__ void prefetch(uint32_t block = blockIdx.x, uint32_t blocks = gridDim.x,
                           int threads = kBlockThreads) const {
    constexpr int64_t kLine = 128;
    const int64_t step = kLine * blocks * threads;
    for (int64_t at = kLine * (block * threads + threadIdx.x); at < bytes_; at += step)
      prefetch_to_l2(data_ + at);
  }

 private:
  const char* data_ = nullptr;
  int64_t bytes_ = 0;
};

// Through a shuffle, after which the compiler keeps the value in a uniform register.
__device__ inline uint32_t uniform(uint32_t value) { return __shfl_sync(~0u, value, 0); }

__device__ inline char* aligned_shared_memory() {
  extern __shared__ char shared[];
  return shared + -__cvta_generic_to_shared(shared) % kSwizzleBytes;
}

// Named barriers: one for both computing warpgroups, and then a turn and a barrier for each.
__device__ inline void synchronise_computing() {
  asm volatile("bar.sync 1, %0;" ::"n"(kComputingThreads) : "memory");
}

// Taking turns hides one warpgroup's epilogue behind the other's products.
__device__ inline void await_turn(uint32_t warpgroup) {
  asm volatile("bar.sync %0, %1;" ::"r"(2 + warpgroup), "n"(kComputingThreads) : "memory");
}

__device__ inline void pass_turn(uint32_t warpgroup) {
  asm volatile("bar.arrive %0, %1;" ::"r"(3 - warpgroup), "n"(kComputingThreads) : "memory");
}

__device__ inline void synchronise_warpgroup(uint32_t warpgroup) {
  asm volatile("bar.sync %0, %1;" ::"r"(4 + warpgroup), "n"(kWarpgroup) : "memory");
}

// Calls `visit` with the number of steps that the next chunk of `channels` takes, as a constant.
// The tensor cores queue only a few products, and would run dry in a loop of unknown length.
template <class Visitor>
__device__ void with_steps_for(int channels, Visitor visit) {
  if (channels > 3 * kStepChannels) return visit(cuda::std::integral_constant<int, 4>{});
  if (channels > 2 * kStepChannels) return visit(cuda::std::integral_constant<int, 3>{});
  if (channels > kStepChannels) return visit(cuda::std::integral_constant<int, 2>{});
  visit(cuda::std::integral_constant<int, 1>{});
}

// Call it once the rings' barriers have been initialised.
template <class LoadPixels, class LoadFilter, class Compute>
__device__ void take_roles(LoadPixels load_pixels, LoadFilter load_filter, Compute compute) {
  cuda::ptx::fence_proxy_async(cuda::ptx::space_shared);
  __syncthreads();
  release_next_kernel();
  await_previous_kernel();
  const uint32_t warpgroup = uniform(threadIdx.x / kWarpgroup);
  if (warpgroup == 2) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (threadIdx.x == kComputingThreads) load_pixels();
    if (threadIdx.x == kComputingThreads + 32) load_filter();
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    compute(warpgroup);
  }
}

}  // namespace trt_ops::gpu
