// A thread turns one input pixel into a square of the result in each channel.
#include <ATen/ceil_div.h>

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/pack.cuh"
#include "kernels/indexer.h"
#include "kernels/kernels.h"

namespace trt_ops::gpu {
namespace {

constexpr int kThreads = 256, kColours = 3;  // which are loaded together

template <class T, int Factor>
__global__ void __launch_bounds__(kThreads)
    shuffle_pixels(const __grid_constant__ PixelShuffleArgs p, const Divider<uint32_t> by_columns,
                   const Divider<uint32_t> by_rows) {
  constexpr int kSquare = Factor * Factor;
  constexpr int kLoad = Factor == 3 ? 1 : kSquare, kStore = Factor == 3 ? 1 : Factor;
  const uint32_t pixel = blockIdx.x * kThreads + threadIdx.x, row = by_columns.divide(pixel);
  const uint32_t sample = by_rows.divide(row), y = row - sample * p.rows,
                 x = pixel - row * p.columns;
  const int64_t out_row = int64_t{p.columns} * Factor, out_plane = out_row * p.rows * Factor;
  const T* const in = reinterpret_cast<const T*>(p.in) + int64_t{pixel} * p.channels * kSquare;
  const T* const skip = reinterpret_cast<const T*>(p.skip.data) + p.skip.offset(sample, 0, y, x);
  T* const out =
      reinterpret_cast<T*>(p.out) + sample * out_plane * p.channels + (y * out_row + x) * Factor;
  await_previous_kernel();
  if (sample >= p.samples) return;
  for (int first = 0; first < p.channels; first += kColours) {
    Pack<T, kLoad> squares[kColours][kSquare / kLoad];
    opmath_type<T> added[kColours];
#pragma unroll
    for (int c = 0; c < kColours; ++c) {
      const int channel = min(first + c, p.channels - 1);
#pragma unroll
      for (int i = 0; i < kSquare / kLoad; ++i)
        squares[c][i] = load<kLoad>(in + channel * kSquare + i);
      added[c] = p.skip.data ? skip[channel * p.skip.channel] : T(-0.0f);
    }
#pragma unroll
    for (int c = 0; c < kColours; ++c) {
      if (first + c >= p.channels) break;
      opmath_type<T> values[kSquare];
#pragma unroll
      for (int i = 0; i < kSquare; ++i)
        values[i] = opmath_type<T>(squares[c][i / kLoad].value[i % kLoad]) + added[c];
#pragma unroll
      for (int i = 0; i < kSquare; i += kStore)
        store_rounded<kStore>(out + (first + c) * out_plane + i / Factor * out_row + i % Factor,
                              values + i);
    }
  }
}

}  // namespace

void run(const PixelShuffleArgs& args) {
  const uint32_t pixels = args.samples * args.rows * args.columns;
  const Launch shape{at::ceil_div<uint32_t>(pixels, kThreads), kThreads};
  const Divider<uint32_t> by_columns(args.columns), by_rows(args.rows);
  visit_floating(args.dtype, [&](auto tag) {
    using T = TRT_OPS_TYPE_OF(tag);
    const Device& device = current_device();
    if (args.factor == 2) launch<shuffle_pixels<T, 2>>(device, shape, args, by_columns, by_rows);
    if (args.factor == 3) launch<shuffle_pixels<T, 3>>(device, shape, args, by_columns, by_rows);
    if (args.factor == 4) launch<shuffle_pixels<T, 4>>(device, shape, args, by_columns, by_rows);
  });
}

}  // namespace trt_ops::gpu
