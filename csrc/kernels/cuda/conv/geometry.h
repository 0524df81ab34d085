// How the tensor-core kernels cut up a convolution. Host arithmetic only, shared by planner and
// launcher.
#pragma once

#include <ATen/ceil_div.h>

#include <optional>

#include "kernels/conv.h"

namespace trt_ops::gpu {

inline constexpr int kBlockSide = 8;  // a block of 8 x 8 output pixels fills a product's 64 rows
inline constexpr int kMaxBlocks = 4;
inline constexpr int kChunkChannels =
    64;  // of the input, which fill a 128-byte row of shared memory
inline constexpr int kRowBytes = 128;
inline constexpr int kStepChannels = 16;  // that one product consumes
inline constexpr int kSwizzleBytes = 1024;
inline constexpr int kMaxSlots = 8;
inline constexpr int kBookkeepingBytes = 3 * 1024;  // barriers and coefficients

// A filter's taps along one axis read `phases` interleaved grids of the input: one, but for
// strides.
C10_HOST_DEVICE inline int phases(const Axis& axis) {
  return axis.stride < axis.taps ? axis.stride : axis.taps;
}

// Pixels of one phase that `outputs` adjacent outputs read.
inline int halo_size(const Axis& axis, int outputs) {
  return outputs + (axis.taps - 1) / axis.stride * axis.dilation;
}

// A first layer has too few channels to fill a product. Its input is copied with this many per
// pixel, and a whole row of taps then reads as one pixel's channels. 0 if that does not apply.
int folded_channels(const ConvShape& shape);

// The convolution that the kernel sees: a first layer folded, and a 1 x 1 filter's pixels in rows
// of one block's width, which wastes none of any block.
ConvShape as_tiled(const ConvShape& shape, bool pixels_adjoin);

// The output pixels that a warpgroup computes at once, in blocks along each dimension.
struct TileShape {
  int samples, rows, columns;
  int halo_rows, halo_columns;
  int64_t tiles_down, tiles_across, tiles;

  int halo_bytes() const { return samples * halo_rows * halo_columns * kRowBytes; }
  int slot_bytes() const { return at::round_up(halo_bytes(), kSwizzleBytes); }
};

// The arrangement of `blocks` that needs the fewest tiles, if the copy engine can fetch any.
std::optional<TileShape> arrange_tile(const ConvShape& shape, int blocks);

// A slab holds one tap's weights for one chunk of input channels and one tile's output channels.
inline int64_t slab_count(const ConvShape& shape) {
  return int64_t{at::ceil_div(shape.inputs, kChunkChannels)} * shape.y.taps * shape.x.taps;
}

struct Slots {
  int halos, slabs;
};

// Divides shared memory, if the plan fits.
std::optional<Slots> divide_shared_memory(const ConvShape& shape, const ConvPlan& plan,
                                          const TileShape& tile, int shared_bytes);

// Blocks that work on the same output channels, each on its own share of the tiles.
int64_t team_size(const ConvShape& shape, const ConvPlan& plan, int64_t tiles, int multiprocessors);

namespace direct {

inline constexpr int kChannels = 64, kPixels = 224;  // that a warpgroup computes at once
inline constexpr int kMaxHaloPixels = 300;

// Either a column eight pixels wide, or whole rows of the halo, whose last two pixels are wasted.
struct Tile {
  int rows, columns, halo_columns;
  int64_t count;
};

Tile arrange(const ConvShape& shape);

}  // namespace direct

}  // namespace trt_ops::gpu
