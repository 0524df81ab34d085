// `optimize` puts this in place of a max_pool2d of one of its channels_last tensors. On a GPU
// PyTorch's always writes an int64 index beside each maximum, which takes four times as long.
#include <ATen/ops/max_pool2d.h>

#include "ops/checks.h"
#include "ops/define.h"
#include "ops/layout.h"

namespace trt_ops {
namespace {

// As in a range of the channels of a channels_last tensor, if they are whole vectors.
[[maybe_unused]] bool has_evenly_spaced_pixels(const Tensor& x) {
  const int64_t pixel = x.stride(3), row = x.size(3) * pixel;
  return pixel * x.element_size() % 16 == 0 &&
         x.strides() == at::IntArrayRef{x.size(2) * row, 1, row, pixel};
}

Tensor max_pool2d(const Tensor& x, at::IntArrayRef window, at::IntArrayRef stride,
                  at::IntArrayRef padding, bool ceil_mode) {
  constexpr auto kFormat = at::MemoryFormat::ChannelsLast;
  check_floating("_max_pool2d", x);
  TORCH_CHECK(x.dim() == 4 && window.size() == 2 && stride.size() == 2 && padding.size() == 2,
              "_max_pool2d: x has shape ", x.sym_sizes(),
              "; expected 4 dimensions, and two of each setting");
  c10::SmallVector<SymInt, 4> sizes(x.sym_sizes().begin(), x.sym_sizes().end());
  for (int a = 0; a < 2; ++a) {
    TORCH_CHECK(0 < stride[a] && 0 <= padding[a] && padding[a] <= window[a] / 2 && 0 < window[a] &&
                    std::max(window[a], stride[a]) <= INT16_MAX,
                "_max_pool2d: got window ", window, ", stride ", stride, " and padding ", padding,
                "; expected what max_pool2d takes");
    // With `ceil_mode` the last window may overhang the padding, but must start in the image.
    const int64_t overhang = ceil_mode ? std::min(stride[a], window[a] - padding[a]) - 1 : 0;
    const SymInt room = sizes[a + 2] + (2 * padding[a] + overhang - window[a]);
    TORCH_SYM_CHECK(room.sym_ge(0).sym_and(sizes[a + 2].sym_gt(0)), "_max_pool2d: x has shape ",
                    x.sym_sizes(), "; expected sizes that leave a result");
    sizes[a + 2] = room / stride[a] + 1;
  }
  if (!has_values(x)) return allocate(x, sizes, x.scalar_type(), kFormat);
#ifdef TRT_OPS_WITH_CUDA
  const int64_t most = std::max(x.numel(), c10::multiply_integers(C10_AS_INTARRAYREF_SLOW(sizes)));
  if (x.is_cuda() && x.size(1) * x.element_size() % 16 == 0 && is_aligned(bytes_of(x), 16) &&
      most <= INT32_MAX) {
    const Tensor in = has_evenly_spaced_pixels(x) ? x : in_format(x, kFormat);
    const Tensor out = allocate(x, sizes, x.scalar_type(), kFormat);
    const auto axis = [&](int a) {
      return Axis{int(x.size(a + 2)), int(out.size(a + 2)), int(window[a]),
                  int(stride[a]),     int(padding[a]),      1};
    };
    const auto guard = on_gpu(x.device());
    gpu::run(MaxPoolArgs{x.scalar_type(), mutable_bytes_of(out), bytes_of(in), int(x.size(0)),
                         int(x.size(1)), axis(0), axis(1), in.stride(3) * in.element_size() / 16});
    return out;
  }
#endif
  return in_format(at::max_pool2d(x, window, stride, padding, /*dilation=*/1, ceil_mode), kFormat);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(torch_trt_ops, library) {
  define<MaxPoolOp, max_pool2d>(
      library, "Tensor x, int[] window, int[] stride, int[] padding, bool ceil_mode=False");
}

}  // namespace trt_ops
