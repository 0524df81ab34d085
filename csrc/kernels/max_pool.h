#pragma once

#include "kernels/conv.h"

namespace trt_ops {

// Aligned channels_last tensors of under 2^31 vectors, whose channels are whole vectors. `out` is
// dense, and `in` may be a range of a dense tensor's channels.
struct MaxPoolArgs {
  c10::ScalarType dtype;
  char* out;
  const char* in;
  int32_t samples, channels;
  Axis y, x;
  int64_t pixel_vectors;  // from one pixel of `in` to the next
};

}  // namespace trt_ops
