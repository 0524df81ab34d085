#pragma once

#include <c10/macros/Macros.h>

namespace trt_ops {

// Also PReLU. A select, because max and min differ from it at NaN and -0.
template <class M>
C10_HOST_DEVICE M leaky_relu(M x, M slope) {
  return x > 0 ? x : slope * x;
}

}  // namespace trt_ops
