#include "ops/checks.h"

#include "ops/device.h"

namespace trt_ops {
namespace {

using at::Tensor;

Dims dims_of(const Tensor& tensor) {
  return collapse(tensor.sizes().data(), tensor.strides().data(), tensor.dim());
}

const char* end_of(const Tensor& tensor) {
  return bytes_of(tensor) + (span_of(dims_of(tensor)).highest + 1) * tensor.element_size();
}

// Whether the two take different ranges of each period of one buffer, as channels of a
// channels_last tensor do.
bool take_turns(const Tensor& a, const Tensor& b) {
  const Dims first = dims_of(a), second = dims_of(b);
  if (a.element_size() != b.element_size()) return false;
  for (const Dim& period : first) {
    const auto width = [&](const Dims& dims) {
      int64_t elements = 1;
      for (const Dim& dim : dims) {
        if (dim.stride % period.stride != 0) elements += (dim.size - 1) * dim.stride;
      }
      return elements * a.element_size();
    };
    if (period.stride <= 1) continue;
    const int64_t bytes = period.stride * a.element_size();
    const int64_t gap = ((bytes_of(b) - bytes_of(a)) % bytes + bytes) % bytes;
    if (width(first) <= gap && gap + width(second) <= bytes) return true;
  }
  return false;
}

}  // namespace

// ATen's own test sees only zero strides, and would let the windows of `unfold` through.
void check_writable(const char* op, const char* name, const Tensor& written) {
  if (written.unsafeGetTensorImpl()->has_symbolic_sizes_strides()) return;
  if (written.is_non_overlapping_and_dense() || written.numel() == 0) return;
  Dims dims = dims_of(written);
  std::sort(dims.begin(), dims.end(), [](Dim a, Dim b) { return a.stride < b.stride; });
  int64_t reach = 0;
  for (const Dim& dim : dims) {
    TORCH_CHECK(dim.stride > reach, op, ": ", name, " of shape ", written.sizes(), " and strides ",
                written.strides(), " overlaps itself; expected memory of its own, as from clone()");
    reach += (dim.size - 1) * dim.stride;
  }
}

Tensor apart_from(const char* op, const char* name, const Tensor& input, const Tensor& written) {
  if (!input.defined() || !has_values(input) || !has_values(written)) return input;
  if (end_of(input) <= bytes_of(written) || end_of(written) <= bytes_of(input)) return input;
  if (take_turns(input, written)) return input;
  const bool within = bytes_of(written) <= bytes_of(input) && bytes_of(input) < end_of(written);
  const bool overlaps =
      bytes_of(input) == bytes_of(written) ||
      (written.is_non_overlapping_and_dense() && (within || input.is_non_overlapping_and_dense()));
  TORCH_CHECK(!overlaps, op, ": ", name,
              " overlaps the tensor being written; expected memory of its own, as from clone()");
  return input.clone();
}

}  // namespace trt_ops
