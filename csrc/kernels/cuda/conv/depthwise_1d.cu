// Depthwise convolution along planar rows. Neighbouring threads take neighbouring outputs, so L1
// serves every tap after the first, whatever the dilation.
#include <ATen/ceil_div.h>

#include "kernels/cuda/conv/launchers.h"
#include "kernels/cuda/launch.cuh"

namespace trt_ops::gpu {
namespace {

constexpr int kThreads = 128, kOutputs = 8;  // per thread

template <class T>
__global__ void __launch_bounds__(kThreads)
    convolve_rows(const __grid_constant__ ConvArgs p, uint32_t pieces) {
  const Axis& axis = p.shape.x;
  const uint32_t row = blockIdx.x / pieces, sample = row / p.shape.outputs,
                 channel = row % p.shape.outputs;
  const int first = blockIdx.x % pieces * kThreads * kOutputs + threadIdx.x;
  const auto row_of = [&](const Image& image) {
    return reinterpret_cast<T*>(image.data) + image.offset(sample, channel, 0, 0);
  };
  const T *const in = row_of(p.in), *const residual = row_of(p.residual);
  const T* const filter = reinterpret_cast<T*>(p.filter.data) + channel * p.filter.sample;
  const auto is_present = [&](int i) { return first + i * kThreads < axis.out; };

  release_next_kernel();
  await_previous_kernel();
  float sums[kOutputs] = {};
#pragma unroll 3
  for (int tap = 0; tap < axis.taps; ++tap) {
    const float weight = filter[tap * p.filter.column];
#pragma unroll
    for (int i = 0; i < kOutputs; ++i) {
      const uint32_t column = first + i * kThreads - axis.padding + tap * axis.dilation;
      sums[i] += weight * static_cast<float>(column < axis.in ? in[column] : T{});
    }
  }
  if (!p.epilogue.is_empty()) {
    const auto coefficients = p.epilogue.coefficients<float>(0, channel);
    p.epilogue.apply<float>(
        sums, [&](int) { return coefficients; },
        [&](int i) -> float {
          return is_present(i) ? residual[(first + i * kThreads) * p.residual.column] : T{};
        });
  }
  T* const out = row_of(p.out);
#pragma unroll
  for (int i = 0; i < kOutputs; ++i) {
    if (is_present(i)) out[(first + i * kThreads) * p.out.column] = sums[i];
  }
}

}  // namespace

void convolve_depthwise_1d(const ConvArgs& args) {
  const uint32_t pieces = at::ceil_div(args.shape.x.out, kThreads * kOutputs);
  const Launch grid{args.shape.samples * args.shape.outputs * pieces, kThreads};
  if (args.dtype == c10::kHalf)
    return launch<convolve_rows<c10::Half>>(current_device(), grid, args, pieces);
  launch<convolve_rows<c10::BFloat16>>(current_device(), grid, args, pieces);
}

}  // namespace trt_ops::gpu
