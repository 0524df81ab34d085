#pragma once

#include "kernels/conv.h"
#include "kernels/cuda/runtime.h"

namespace trt_ops::gpu {

// The tiled kernel is compiled for each of these. A thread holds channels x blocks / 2 sums.
struct TileSize {
  int channels, blocks;
};
inline constexpr TileSize kTileSizes[] = {{32, 4},  {64, 4}, {64, 2}, {96, 2},
                                          {128, 2}, {32, 1}, {64, 1}, {128, 1}};

void convolve_tiled(const ConvArgs& args, const ConvPlan& plan);
void convolve_direct(const ConvArgs& args, const ConvPlan& plan);
void convolve_depthwise(const ConvArgs& args);
void convolve_depthwise_1d(const ConvArgs& args);

// A copy of the input with `channels` per pixel and `columns` per row, of which the first `left`
// are padding. All that the input lacks is zero.
struct PaddedInput {
  Scratch memory;
  Image image;
};
PaddedInput pad_input(const ConvArgs& args, int channels, int left, int64_t columns);

// The input as the copy engine can read it: itself if possible.
PaddedInput readable_input(const ConvArgs& args);

}  // namespace trt_ops::gpu
