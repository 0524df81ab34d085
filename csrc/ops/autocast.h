// Casting under autocast, on the device of the operator's input `x`.
#pragma once

#include <ATen/autocast_mode.h>

namespace trt_ops {

template <class T>
T autocast_to(at::ScalarType dtype, const T& tensor, const at::Tensor& x) {
  if (!at::isFloatingType(dtype) || x.is_meta()) return tensor;  // the operator will refuse these
  return at::autocast::cached_cast(dtype, tensor, x.device().type());
}

inline at::ScalarType autocast_dtype(const at::Tensor& x) {
  return x.is_meta() ? x.scalar_type() : at::autocast::get_autocast_dtype(x.device().type());
}

}  // namespace trt_ops
