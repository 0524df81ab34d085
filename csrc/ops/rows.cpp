#include "ops/rows.h"

namespace trt_ops {
namespace {

Rows rows_of_view(const at::Tensor& tensor, at::IntArrayRef sizes, const int64_t* strides,
                  int64_t batch_rank) {
  const at::IntArrayRef row_sizes = sizes.slice(batch_rank);
  const Dims rows = collapse(sizes.data(), strides, batch_rank);
  const Dims row = collapse(row_sizes.data(), strides + batch_rank, row_sizes.size());
  if (rows.size() == 1 && row.size() == 1) {
    return {{bytes_of(tensor), tensor.scalar_type(), rows[0].stride, row[0].stride}, tensor};
  }
  const at::Tensor copy = allocate(tensor, {tensor.numel()}, tensor.scalar_type());
  gather_into(copy, tensor, 0, collapse(sizes.data(), strides, sizes.size()));
  return {{bytes_of(copy), copy.scalar_type(), c10::multiply_integers(row_sizes), 1}, copy};
}

}  // namespace

Rows as_rows(const at::Tensor& tensor, int64_t batch_rank) {
  return rows_of_view(tensor, tensor.sizes(), tensor.strides().data(), batch_rank);
}

Rows as_rows(const at::Tensor& tensor, const Extents& order, int64_t batch_rank) {
  Extents sizes, strides;
  for (int64_t dim : order) {
    sizes.push_back(tensor.sizes()[dim]);
    strides.push_back(tensor.strides()[dim]);
  }
  return rows_of_view(tensor, sizes, strides.data(), batch_rank);
}

}  // namespace trt_ops
