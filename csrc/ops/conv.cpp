// fused_conv and fused_conv_into_.
#include "ops/checks.h"
#include "ops/convolution.h"
#include "ops/define.h"

namespace trt_ops {
namespace {

using Sizes = Convolution::Sizes;

at::MemoryFormat result_format(const Tensor& x, const Tensor& weight,
                               std::optional<bool> channels_last) {
  if (!channels_last) {
    const at::MemoryFormat own = x.suggest_memory_format();
    return own != at::MemoryFormat::Contiguous ? own : weight.suggest_memory_format();
  }
  if (!*channels_last) return at::MemoryFormat::Contiguous;
  TORCH_CHECK(x.dim() > 3, "fused_conv: got channels_last for x of shape ", x.sym_sizes(),
              "; expected a 2-D or 3-D convolution");
  return x.dim() == 4 ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::ChannelsLast3d;
}

template <class... Arguments>
Tensor fused_conv(const Tensor& x, const Tensor& weight, Sizes stride, Sizes padding,
                  Sizes dilation, bool transposed, Sizes output_padding, int64_t groups,
                  std::optional<bool> channels_last, Arguments... arguments) {
  const Convolution conv("fused_conv", x, weight, stride, padding, dilation, transposed,
                         output_padding, groups);
  const Steps steps("fused_conv", x, conv.shape(), arguments...);
  const at::MemoryFormat format = result_format(x, weight, channels_last);
  return has_values(x) ? conv.run(steps, format)
                       : allocate(x, conv.shape(), x.scalar_type(), format);
}

template <class... Arguments>
Tensor& fused_conv_into_(Tensor& out, const Tensor& x, const Tensor& weight, Sizes stride,
                         Sizes padding, Sizes dilation, bool transposed, Sizes output_padding,
                         int64_t groups, Arguments... arguments) {
  const char* const op = "fused_conv_into_";
  const Tensor own_x = apart_from(op, "x", x, out),
               own_weight = apart_from(op, "weight", weight, out);
  const Convolution conv(op, own_x, own_weight, stride, padding, dilation, transposed,
                         output_padding, groups);
  Steps steps(op, x, conv.shape(), arguments...);
  check_destination(op, out, x, conv.shape());
  steps.keep_apart_from(out);
  if (has_values(out)) conv.run_into(out, steps);
  return out;
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(torch_trt_ops, library) {
  const char* const conv =
      "Tensor x, Tensor weight, int[]? stride=None, int[]? padding=None, int[]? dilation=None, "
      "bool transposed=False, int[]? output_padding=None, int groups=1, ";
  define<FusedConvOp, fused_conv>(library,
                                  c10::str(conv, "bool? channels_last=None, ", kStepsSchema));
  define<FusedConvIntoOp, fused_conv_into_>(library,
                                            c10::str("Tensor(a!) out, ", conv, kStepsSchema));
  library.def("_force_conv_kernel(str name) -> str", &force_conv_kernel);
}

}  // namespace trt_ops
