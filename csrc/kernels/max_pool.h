#pragma once

#include "kernels/conv.h"

namespace trt_ops {

// Dense, aligned channels_last tensors of under 2^31 vectors, whose channels are whole vectors.
struct MaxPoolArgs {
  c10::ScalarType dtype;
  char* out;
  const char* in;
  int32_t samples, channels;
  Axis y, x;
};

}  // namespace trt_ops
