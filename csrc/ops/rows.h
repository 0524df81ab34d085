// Shows a tensor of any rank to the counting kernels as [rows, length].
#pragma once

#include "ops/device.h"

namespace trt_ops {

struct Rows {
  PerItem values;
  at::Tensor memory;  // the tensor itself, or a copy if two strides cannot describe it
};

// The first `batch_rank` dimensions form the rows. `tensor` is not empty.
Rows as_rows(const at::Tensor& tensor, int64_t batch_rank);

// Likewise, with the dimensions taken in `order`.
Rows as_rows(const at::Tensor& tensor, const Extents& order, int64_t batch_rank);

}  // namespace trt_ops
