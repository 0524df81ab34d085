#include "ops/conv_kernels.h"

#include <ATen/ceil_div.h>

#include "ops/layout.h"

namespace trt_ops {
namespace {

constexpr auto kChannelsLast = at::MemoryFormat::ChannelsLast;

thread_local std::string forced_kernel;
thread_local ConvPlan last_plan;

// Broadcasts `tensor` to `rank` dimensions.
Image as_image(const Tensor& tensor, int64_t rank) {
  if (!tensor.defined()) return {};
  const auto stride = [&](int64_t dim) {
    const int64_t own = dim - rank + tensor.dim();
    return own < 0 || tensor.sizes()[own] == 1 ? 0 : tensor.strides()[own];
  };
  return {const_cast<char*>(bytes_of(tensor)), stride(0),        stride(1),
          rank > 3 ? stride(rank - 2) : 0,     stride(rank - 1), rank > 4 ? stride(2) : 0};
}

// channels_last, with room after each pixel's channels to make whole vectors.
Tensor allocate_padded(const Tensor& like) {
  const at::IntArrayRef size = like.sizes();
  const int64_t channels = at::round_up<int64_t>(size[1], 8);
  return allocate(like, {size[0], channels, size[2], size[3]}, like.scalar_type(), kChannelsLast);
}

// The kernels would copy a planar tensor themselves, but a transposition is quicker.
Tensor interleaved(const Tensor& tensor) {
  const bool transposes = tensor.dim() == 4 && tensor.size(1) % 8 == 0 && tensor.stride(1) != 1;
  return transposes ? in_format(tensor, kChannelsLast) : tensor;
}

}  // namespace

// The kernels count pixels in 32 bits, and elements in 64.
ConvKernels::ConvKernels(const Tensor& x, const Tensor& weight, at::IntArrayRef result,
                         at::IntArrayRef stride, at::IntArrayRef padding, at::IntArrayRef dilation,
                         int64_t groups, int untidy_results)
    : x_(x), weight_(weight) {
  constexpr int64_t kMaxChannels = 1 << 16, kMaxReach = 1 << 12, kMaxStride = 64,
                    kMaxCount = 1 << 30;
  const at::IntArrayRef in = x.sizes();
  const auto pixels = [](at::IntArrayRef sizes) {
    return c10::multiply_integers(sizes) / sizes[1];
  };
  bool fits = x.is_cuda() && x.element_size() == 2 && std::max(in[1], result[1]) <= kMaxChannels &&
              std::max(pixels(in), pixels(result)) <= kMaxCount &&
              (in.back() + 4 * kMaxReach) * (std::max(in[1], result[1]) + 8) <= kMaxCount &&
              (in[1] + 64) * pixels(weight.sizes()) / weight.size(0) <= kMaxCount >> 8;
  const int axes = x.dim() - 2;
  const auto axis = [&](int64_t a) {
    if (a < 0) return Axis{1, 1, 1, 1, 0, 1};
    const int64_t taps = weight.size(a + 2);
    fits &= std::max(taps * dilation[a], padding[a]) <= kMaxReach && stride[a] <= kMaxStride;
    return Axis{int(in[a + 2]), int(result[a + 2]), int(taps),
                int(stride[a]), int(padding[a]),    taps == 1 ? 1 : int(dilation[a])};
  };
  shape_ = {int(in[0]),     int(in[1]),     int(result[1]), int(groups),
            axis(axes - 3), axis(axes - 2), axis(axes - 1), axes};
  fits &= axes > 1 || (x.stride(2) == 1 &&
                       in[0] * result[1] * at::ceil_div<int64_t>(result[2], 64) <= kMaxCount);
#ifdef TRT_OPS_WITH_HOPPER
  if (fits) {
    shape_.has_tidy_filter = weight.is_contiguous() && is_aligned(bytes_of(weight), 16);
    shape_.untidy_results = untidy_results;
    const auto guard = on_gpu(x.device());
    plan_ = gpu::plan_conv(shape_, forced_kernel);
  }
#endif
  last_plan = plan_;
}

bool ConvKernels::is_tidy(const Tensor& tensor) {
  return tensor.dim() == 4 && tensor.size(1) % 8 == 0 &&
         as_image(tensor, 4).is_boxable(tensor.size(0), tensor.size(2), tensor.size(3));
}

void ConvKernels::run(const Tensor& out, const Steps& steps) const {
  Epilogue epilogue = steps.epilogue();
  const bool fuses = !steps.needs_statistics() && !epilogue.varies_by_sample();
  if (!fuses) epilogue = {};
  const Tensor residual = fuses ? steps.residual() : Tensor();
  if (shape_.axes != 2) {
    launch(out, x_, residual, epilogue);
  } else {
    const Tensor written = is_tidy(out) ? out : allocate_padded(out);
    launch(written, interleaved(x_), residual.defined() ? interleaved(residual) : residual,
           epilogue);
    if (!written.is_same(out)) {
      const Tensor result = written.narrow(1, 0, out.size(1));
      out.is_non_overlapping_and_dense() ? copy_to_dense(out, result) : void(out.copy_(result));
    }
  }
  if (!fuses) steps.run(out, out);
}

void ConvKernels::launch(const Tensor& out, const Tensor& x, const Tensor& residual,
                         const Epilogue& epilogue) const {
#ifdef TRT_OPS_WITH_HOPPER
  const int64_t rank = x.dim();
  const auto guard = on_gpu(x.device());
  gpu::run(ConvArgs{x.scalar_type(), shape_, as_image(x, rank), as_image(weight_, rank),
                    as_image(out, rank), as_image(residual, rank), epilogue},
           plan_);
#endif
}

std::string force_conv_kernel(std::string name) {
  forced_kernel = std::move(name);
  return std::exchange(last_plan, {}).name();
}

}  // namespace trt_ops
