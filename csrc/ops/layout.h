#pragma once

#include "ops/mapping.h"

namespace trt_ops {

// Quicker than `copy_`, above all where it transposes. The two have one shape and dtype.
inline void copy_to_dense(const at::Tensor& out, const at::Tensor& source) {
  Extents sizes, strides;
  for (int64_t dim : memory_order(out)) {
    sizes.push_back(source.sizes()[dim]);
    strides.push_back(source.strides()[dim]);
  }
  gather_into(out, source, 0, collapse(sizes.data(), strides.data(), sizes.size()));
}

// `tensor` with the very strides that a new tensor in `format` has, copied only if it must be.
inline at::Tensor in_format(const at::Tensor& tensor, at::MemoryFormat format) {
  if (!tensor.is_contiguous(format)) {
    at::Tensor copy = allocate(tensor, tensor.sym_sizes(), tensor.scalar_type(), format);
    copy_to_dense(copy, tensor);
    return copy;
  }
  const int64_t rank = tensor.dim();
  Extents order(rank), wanted(rank);
  std::iota(order.begin(), order.end(), 0);
  if (format != at::MemoryFormat::Contiguous) std::rotate(&order[1], &order[2], order.end());
  for (int64_t place = rank - 1, inside = 1; place >= 0; inside *= tensor.sizes()[order[place--]]) {
    wanted[order[place]] = inside;
  }
  return tensor.strides() == at::IntArrayRef(wanted) ? tensor
                                                     : tensor.as_strided(tensor.sizes(), wanted);
}

}  // namespace trt_ops
