#pragma once

#include "ops/mapping.h"

namespace trt_ops {

// `tensor` with the very strides that a new tensor in `format` has, copied only if it must be.
inline at::Tensor in_format(const at::Tensor& tensor, at::MemoryFormat format) {
  const int64_t rank = tensor.dim();
  Extents order(rank), sizes(rank), strides(rank), wanted(rank);
  std::iota(order.begin(), order.end(), 0);
  if (format != at::MemoryFormat::Contiguous) std::rotate(&order[1], &order[2], order.end());
  for (int64_t place = rank - 1, inside = 1; place >= 0; inside *= sizes[place--]) {
    sizes[place] = tensor.sizes()[order[place]];
    strides[place] = tensor.strides()[order[place]];
    wanted[order[place]] = inside;
  }
  if (tensor.strides() == at::IntArrayRef(wanted)) return tensor;
  if (tensor.is_contiguous(format)) return tensor.as_strided(tensor.sizes(), wanted);
  at::Tensor copy = allocate(tensor, tensor.sym_sizes(), tensor.scalar_type(), format);
  gather_into(copy, tensor, 0, collapse(sizes.data(), strides.data(), rank));
  return copy;
}

}  // namespace trt_ops
