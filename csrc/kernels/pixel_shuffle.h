#pragma once

#include "kernels/conv.h"

namespace trt_ops {

// From a dense, aligned channels_last tensor of under 2^31 pixels to a contiguous one.
struct PixelShuffleArgs {
  static constexpr int kMaxFactor = 4;

  c10::ScalarType dtype;
  char* out;
  const char* in;
  Image skip;                                // added to each pixel's whole square, if it has data
  int32_t samples, channels, rows, columns;  // the result's channels, and the input's pixels
  int32_t factor;
};

}  // namespace trt_ops
