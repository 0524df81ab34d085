// `optimize` ends an upscaler with this: a PixelShuffle from channels_last to a contiguous image,
// and the small image that it adds after nearest upsampling, in one pass.
#include "ops/checks.h"
#include "ops/define.h"
#include "ops/layout.h"

namespace trt_ops {
namespace {

Tensor pixel_shuffle(const Tensor& x, int64_t factor, const OptionalTensor& skip) {
  const char* const op = "_pixel_shuffle";
  check_floating(op, x);
  TORCH_CHECK(2 <= factor && factor <= PixelShuffleArgs::kMaxFactor && x.dim() == 4 &&
                  expect_equal(x.sym_size(1) % (factor * factor), 0),
              op, ": got factor ", factor, " for x of shape ", x.sym_sizes(),
              "; expected 2, 3 or 4, whose square divides the channels of an image");
  const SymInt small[] = {x.sym_size(0), x.sym_size(1) / (factor * factor), x.sym_size(2),
                          x.sym_size(3)};
  if (skip) {
    check_like_input(op, "skip", *skip, x);
    TORCH_CHECK(expect_equal(skip->sym_sizes(), small), op, ": skip has shape ", skip->sym_sizes(),
                "; expected ", c10::SymIntArrayRef(small));
  }
  Tensor out =
      allocate(x, {small[0], small[1], small[2] * factor, small[3] * factor}, x.scalar_type());
  if (!has_values(out)) return out;
  const int64_t samples = x.size(0), channels = out.size(1), rows = x.size(2), columns = x.size(3);
#ifdef TRT_OPS_WITH_CUDA
  if (x.is_cuda() && x.is_contiguous(at::MemoryFormat::ChannelsLast) &&
      is_aligned(bytes_of(x), 16) && std::max(samples * rows * columns, x.size(1)) <= 1 << 30) {
    const Image added = skip ? Image{const_cast<char*>(bytes_of(*skip)), skip->stride(0),
                                     skip->stride(1), skip->stride(2), skip->stride(3)}
                             : Image{};
    const auto guard = on_gpu(x.device());
    gpu::run(PixelShuffleArgs{x.scalar_type(), mutable_bytes_of(out), bytes_of(x), added,
                              int(samples), int(channels), int(rows), int(columns), int(factor)});
    return out;
  }
#endif
  const Tensor squares = out.view({samples, channels, rows, factor, columns, factor});
  squares.copy_(x.unflatten(1, {channels, factor, factor}).permute({0, 1, 4, 2, 5, 3}));
  if (skip) squares.add_(skip->unsqueeze(3).unsqueeze(5));
  return out;
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(torch_trt_ops, library) {
  define<PixelShuffleOp, pixel_shuffle>(library, "Tensor x, int factor, Tensor? skip=None");
}

}  // namespace trt_ops
