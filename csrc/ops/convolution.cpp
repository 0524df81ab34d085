#include "ops/convolution.h"

#include <ATen/Context.h>
#include <ATen/ops/convolution.h>
#include <ATen/ops/mkldnn_convolution.h>

#include "ops/checks.h"
#include "ops/layout.h"

namespace trt_ops {
namespace {

// For one small volume, PyTorch picks a kernel of its own that is up to 20 times slower on x86.
bool suits_onednn(const Tensor& x) {
  return x.is_cpu() && x.dim() == 5 && x.size(0) == 1 && x.scalar_type() == at::kFloat &&
         at::hasMKL() && at::hasMKLDNN() && at::globalContext().userEnabledMkldnn();
}

}  // namespace

Convolution::Convolution(const char* op, const Tensor& x, const Tensor& weight, Sizes stride,
                         Sizes padding, Sizes dilation, bool transposed, Sizes output_padding,
                         int64_t groups)
    : op_(op), x_(x), weight_(weight), transposed_(transposed), groups_(groups) {
  check_floating(op, x);
  check_like_input(op, "weight", weight, x);
  TORCH_CHECK(3 <= x.dim() && x.dim() <= 5, op, ": x has shape ", x.sym_sizes(),
              "; expected samples, channels and one to three more dimensions");
  TORCH_CHECK(weight.dim() == x.dim() && !TORCH_GUARD_OR_FALSE(weight.sym_numel().sym_eq(0)), op,
              ": weight has shape ", weight.sym_sizes(), "; expected ", x.dim(),
              " dimensions like x, none of them empty");
  TORCH_CHECK(groups > 0 && expect_equal(weight.sym_size(0) % groups, 0), op, ": groups is ",
              groups, "; expected a divisor of the first size of weight ", weight.sym_sizes());
  const SymInt grouped = weight.sym_size(1) * groups;
  const SymInt inputs = transposed ? weight.sym_size(0) : grouped;
  TORCH_CHECK(expect_equal(x.sym_size(1), inputs), op, ": x has shape ", x.sym_sizes(),
              "; expected ", inputs, " channels for weight ", weight.sym_sizes());
  stride_ = per_axis("stride", stride, 1);
  padding_ = per_axis("padding", padding, 0);
  dilation_ = per_axis("dilation", dilation, 1);
  output_padding_ = per_axis("output_padding", output_padding, 0);
  shape_ = {x.sym_size(0), transposed ? grouped : weight.sym_size(0)};
  for (int64_t axis = 0; axis < x.dim() - 2; ++axis) shape_.push_back(result_size(axis));
}

// The default is also the least value allowed.
Convolution::PerAxis Convolution::per_axis(const char* name, Sizes given, int64_t least) const {
  const size_t axes = x_.dim() - 2;
  if (!given) return PerAxis(axes, least);
  const auto is_valid = [=](int64_t value) { return least <= value && value <= INT32_MAX; };
  TORCH_CHECK((given->size() == 1 || given->size() == axes) &&
                  std::all_of(given->begin(), given->end(), is_valid),
              op_, ": ", name, " is ", *given, "; expected 1 or ", axes, " values from ", least,
              " to 2^31 - 1");
  return given->size() == 1 ? PerAxis(axes, given->front()) : PerAxis(given->begin(), given->end());
}

SymInt Convolution::result_size(int64_t axis) const {
  const SymInt size = x_.sym_size(axis + 2);
  const SymInt reach = (weight_.sym_size(axis + 2) - 1) * dilation_[axis] + 1;
  const int64_t stride = stride_[axis], padding = 2 * padding_[axis], extra = output_padding_[axis];
  TORCH_CHECK(extra < (transposed_ ? std::max(stride, dilation_[axis]) : 1), op_,
              ": output_padding is ", at::IntArrayRef(output_padding_),
              "; expected less than stride or dilation if transposed, and otherwise 0");
  const SymInt room =
      transposed_ ? (size - 1) * stride + reach + (extra - padding - 1) : size + padding - reach;
  TORCH_SYM_CHECK(room.sym_ge(0).sym_and(size.sym_gt(0)), op_, ": x has shape ", x_.sym_sizes(),
                  "; expected sizes that leave a result for weight ", weight_.sym_sizes());
  return (transposed_ || stride == 1 ? room : room / stride) + 1;
}

std::optional<ConvKernels> Convolution::own_kernels(bool is_tidy, const Steps& steps) const {
  if (transposed_) return std::nullopt;
  const Tensor& residual = steps.residual();
  const int untidy = !is_tidy + (residual.defined() && !ConvKernels::is_tidy(residual));
  const ConvKernels kernels(x_, weight_, C10_AS_INTARRAYREF_SLOW(shape_), stride_, padding_,
                            dilation_, groups_, untidy);
  return kernels.are_quicker() ? std::optional(kernels) : std::nullopt;
}

Tensor Convolution::run(const Steps& steps, at::MemoryFormat format) const {
  const auto kernels = own_kernels(
      format == at::MemoryFormat::ChannelsLast && shape_[1].expect_int() % 8 == 0, steps);
  if (!kernels) return run_stock(steps, {}, format);
  Tensor out = allocate(x_, shape_, x_.scalar_type(), format);
  kernels->run(out, steps);
  return out;
}

void Convolution::run_into(const Tensor& out, const Steps& steps) const {
  mutable_bytes_of(out);  // first: asking for it may move a copy-on-write tensor's memory
  if (const auto kernels = own_kernels(ConvKernels::is_tidy(out), steps))
    return kernels->run(out, steps);
  run_stock(steps, out, out.suggest_memory_format());
}

// channels_last if the input or the result is, unless the CPU would lose more on copying the
// weight.
at::MemoryFormat Convolution::stock_format(at::MemoryFormat result) const {
  constexpr int64_t kMinPixelsPerWeight = 512;
  const at::MemoryFormat format =
      result == at::MemoryFormat::Contiguous ? x_.suggest_memory_format() : result;
  const int64_t pixels =
      c10::multiply_integers(C10_AS_INTARRAYREF_SLOW(shape_)) / shape_[1].expect_int();
  const bool copy_dominates =
      x_.is_cpu() && !weight_.is_contiguous(format) && groups_ == 1 && pixels < kMinPixelsPerWeight;
  return copy_dominates ? at::MemoryFormat::Contiguous : format;
}

// Writes to `out` if there is one.
Tensor Convolution::run_stock(const Steps& steps, const Tensor& out,
                              at::MemoryFormat format) const {
  // PyTorch would make the same copies, but more slowly.
  const at::MemoryFormat inner = stock_format(format);
  const bool interleaves = inner != at::MemoryFormat::Contiguous;
  const Tensor x = inner != x_.suggest_memory_format() || interleaves ? in_format(x_, inner) : x_;
  const Tensor weight =
      interleaves && !weight_.is_contiguous(inner) ? in_format(weight_, inner) : weight_;
  // On the CPU a convolution adds its bias for free.
  const OptionalTensor bias =
      x.is_cpu() && !out.defined() ? steps.lone_bias(x, shape_[1].expect_int()) : std::nullopt;
  Tensor y = !transposed_ && suits_onednn(x)
                 ? at::mkldnn_convolution(x, weight, bias, padding_, stride_, dilation_, groups_)
                 : at::convolution(x, weight, bias, stride_, padding_, dilation_, transposed_,
                                   output_padding_, groups_);
  if (out.defined()) return steps.run(out, y), out;
  // The steps go before or after a change of layout, whichever suits the residual.
  const Tensor& residual = steps.residual();
  if (residual.defined() && residual.strides() != y.strides()) y = in_format(y, format);
  if (!bias && !steps.is_empty()) steps.run(y, y);
  return in_format(y, format);
}

}  // namespace trt_ops
