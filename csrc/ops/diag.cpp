#include "ops/checks.h"
#include "ops/define.h"
#include "ops/device.h"

namespace trt_ops {
namespace {

using SymSizes = c10::SmallVector<SymInt, 8>;

// A matrix with this many rows already has 2^62 elements.
constexpr int64_t kMaxOffset = int64_t{1} << 31;

Tensor diag(const Tensor& x, int64_t offset, int64_t batch_dims) {
  const int64_t batch_rank = checked_batch_dims("diag", batch_dims, x.dim());
  const c10::SymIntArrayRef shape = x.sym_sizes().slice(batch_rank);
  TORCH_CHECK(!shape.empty(), "diag: x has shape ", x.sym_sizes(), " with batch_dims ", batch_dims,
              "; expected at least one dimension after the batch dimensions");
  TORCH_CHECK(offset == 0 || shape.size() == 1, "diag: offset is ", offset,
              "; expected 0, since x has ", shape.size(), " dimensions after the batch dimensions");
  TORCH_CHECK(-kMaxOffset <= offset && offset <= kMaxOffset, "diag: offset is ", offset,
              "; expected at most 2^31 either way");

  SymSizes sizes(x.sym_sizes().begin(), x.sym_sizes().end());
  sizes.back() += std::abs(offset);
  for (int64_t d = batch_rank; d < x.dim(); ++d) sizes.push_back(SymInt(sizes[d]));
  Tensor out = allocate(x, sizes, x.scalar_type());
  if (!has_values(out)) return out;
  if (!has_values(x)) return out.zero_();

  Dims dims = collapse(x.sizes().data(), x.strides().data(), x.dim());
  if (out.numel() == x.numel()) {  // matrices of one element
    gather_into(out, x, 0, dims);
    return out;
  }
  Tensor in = x;
  if (dims.size() > kMaxDiagRank) {
    in = allocate(x, x.sym_sizes(), x.scalar_type());
    gather_into(in, x, 0, dims);
    dims = {{x.numel(), 1}};
  }
  run_kernel(x.device(), DiagArgs{mutable_bytes_of(out), bytes_of(in), dims,
                                  static_cast<size_t>(x.element_size()),
                                  c10::multiply_integers(x.sizes().slice(0, batch_rank)),
                                  c10::multiply_integers(x.sizes().slice(batch_rank)), offset});
  return out;
}

Tensor diag_part(const Tensor& x, int64_t offset, int64_t batch_dims) {
  const int64_t batch_rank = checked_batch_dims("diag_part", batch_dims, x.dim());
  const c10::SymIntArrayRef shape = x.sym_sizes().slice(batch_rank);
  const int64_t half = shape.size() / 2;
  const bool matrix = shape.size() == 2;
  TORCH_CHECK(matrix || (half > 0 && expect_equal(shape.slice(0, half), shape.slice(half))),
              "diag_part: x has shape ", x.sym_sizes(), " with batch_dims ", batch_dims,
              "; expected a matrix, or two equal halves, after the batch dimensions");
  TORCH_CHECK(offset == 0 || matrix, "diag_part: offset is ", offset, "; expected 0, since x has ",
              shape.size(), " dimensions after the batch dimensions");

  // Any farther offset gives the same empty result, and could overflow.
  constexpr int64_t kFar = (int64_t{1} << 62) - 1;
  const int64_t first_row = -std::clamp<int64_t>(offset, -kFar, 0);
  const int64_t first_column = std::clamp<int64_t>(offset, 0, kFar);
  SymSizes sizes(x.sym_sizes().begin(), x.sym_sizes().end() - half);
  if (matrix) sizes.back() = (shape[0] - first_row).min(shape[1] - first_column).max(0);
  Tensor out = allocate(x, sizes, x.scalar_type());
  if (!has_values(out)) return out;

  Extents strides(x.strides().begin(), x.strides().end() - half);
  for (int64_t d = batch_rank; d < out.dim(); ++d) strides[d] += x.stride(d + half);
  gather_into(out, x, first_row * x.stride(-2) + first_column * x.stride(-1),
              collapse(out.sizes().data(), strides.data(), out.dim()));
  return out;
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(torch_trt_ops, library) {
  const char* const arguments = "Tensor x, int offset=0, int batch_dims=0";
  define<DiagOp, diag>(library, arguments);
  define<DiagPartOp, diag_part>(library, arguments);
}

}  // namespace trt_ops
