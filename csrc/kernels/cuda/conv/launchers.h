#pragma once

#include "kernels/conv.h"
#include "kernels/cuda/runtime/device.h"
#include "kernels/cuda/runtime/scratch.h"

namespace trt_ops::gpu {

// The tiled kernel is compiled for each of these. A thread holds channels x blocks / 2 sums.
struct TileSize {
  int channels, blocks;
};
inline constexpr TileSize kTileSizes[] = {{32, 4},  {64, 4}, {64, 2}, {96, 2},
                                          {128, 2}, {32, 1}, {64, 1}, {128, 1}};

inline constexpr int kMaxThinChannels = 4, kMaxThinTaps = 125;

void convolve_tiled(const ConvArgs& args, const ConvPlan& plan);
void convolve_direct(const ConvArgs& args, const ConvPlan& plan);
void convolve_depthwise(const ConvArgs& args);
void convolve_depthwise_1d(const ConvArgs& args);
void convolve_thin_3d(const ConvArgs& args);

// An image that the copy engine can read: the operand itself if possible, or else a padded copy.
struct ReadableImage {
  Scratch memory;
  Image image;
};
ReadableImage readable_input(const ConvArgs& args);
ReadableImage readable_residual(const ConvArgs& args);

}  // namespace trt_ops::gpu
