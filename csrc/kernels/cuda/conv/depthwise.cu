// Depthwise convolution, on the ordinary cores. A thread computes eight channels of a strip of
// adjacent pixels in a row, and the threads of a block take strips below one another, so that L1
// serves the rows that they share.
#include <ATen/ceil_div.h>

#include "kernels/cuda/conv/launchers.h"
#include "kernels/cuda/conv/pixel.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/indexer.h"

namespace trt_ops::gpu {
namespace {

constexpr int kThreads = 256, kBlocksPerSm = 2;
constexpr int kStrip = 4;        // pixels
constexpr int kMaxVectors = 16;  // of channels, in one block

struct Depthwise {
  ConvShape shape;
  Image in, filter, out, residual;
  Epilogue epilogue;
  uint32_t strips, strips_across;
  Divider<uint32_t> by_rows, by_strips_across;
};

template <class T, int Taps, int Stride>
__global__ void __launch_bounds__(kThreads, kBlocksPerSm)
    convolve(const __grid_constant__ Depthwise p) {
  constexpr int kReach = (kStrip - 1) * Stride + Taps;
  // The innermost index is threadIdx.x, so that neighbouring threads use different banks.
  __shared__ float4 weights[Taps * Taps][2][kMaxVectors];
  __shared__ Coefficients<float> table[kVectorChannels][kMaxVectors];
  const ConvShape& shape = p.shape;
  const int first_channel = blockIdx.x * blockDim.x * kVectorChannels;
  const int channels = min(blockDim.x * kVectorChannels, shape.outputs - first_channel);
  const int thread = threadIdx.y * blockDim.x + threadIdx.x, threads = blockDim.x * blockDim.y;

  release_next_kernel();
  await_previous_kernel();
#pragma unroll 4
  for (int i = thread; i < channels * Taps * Taps; i += threads) {
    const int c = i / (Taps * Taps), tap = i % (Taps * Taps);
    const int64_t at = p.filter.offset(first_channel + c, 0, tap / Taps, tap % Taps);
    (&weights[tap][c / 4 % 2][c / kVectorChannels].x)[c % 4] =
        reinterpret_cast<T*>(p.filter.data)[at];
  }
  for (int c = thread; c < channels; c += threads) {
    table[c % kVectorChannels][c / kVectorChannels] =
        p.epilogue.coefficients<float>(0, first_channel + c);
  }
  __syncthreads();
  const int channel = first_channel + threadIdx.x * kVectorChannels;
  if (channel >= shape.outputs) return;

  for (uint32_t strip = blockIdx.y * blockDim.y + threadIdx.y; strip < p.strips;
       strip += gridDim.y * blockDim.y) {
    const uint32_t band = p.by_rows.divide(strip), sample = p.by_strips_across.divide(band);
    const int y = strip - band * shape.y.out, x = (band - sample * p.strips_across) * kStrip;
    const int left = x * Stride - shape.x.padding;
    float sums[kStrip * kVectorChannels] = {};
#pragma unroll(Taps == 3 && Stride == 1 ? 3 : 1)
    for (int ky = 0; ky < Taps; ++ky) {
      const int row = y * shape.y.stride - shape.y.padding + ky * shape.y.dilation;
      const T* const in =
          reinterpret_cast<T*>(p.in.data) + p.in.offset(sample, 0, row, left) + channel;
      uint4 pixels[kReach] = {};
#pragma unroll
      for (int i = 0; i < kReach; ++i) {
        if (static_cast<uint32_t>(row) < shape.y.in &&
            static_cast<uint32_t>(left + i) < shape.x.in) {
          pixels[i] = *reinterpret_cast<const uint4*>(in + i * p.in.column);
        }
      }
#pragma unroll
      for (int i = 0; i < kReach; ++i) pixels[i] = sealed(pixels[i]);
      // Four channels at a time, which bounds the registers that hold widened values.
#pragma unroll
      for (int half = 0; half < 2; ++half) {
#pragma unroll
        for (int kx = 0; kx < Taps; ++kx) {
          const auto weight = from_bits<Pack<float, 4>>(weights[ky * Taps + kx][half][threadIdx.x]);
#pragma unroll
          for (int i = 0; i < kStrip * 4; ++i) {
            const int pixel = i / 4, c = half * 4 + i % 4;
            sums[pixel * kVectorChannels + c] +=
                weight.value[i % 4] * channel_of<T>(pixels[pixel * Stride + kx], c);
          }
        }
      }
    }
    const auto pixel_of = [&](const Image& image, int i) {
      return reinterpret_cast<T*>(image.data) + image.offset(sample, 0, y, x) + channel +
             i * image.column;
    };
    uint4 residuals[kStrip] = {};
#pragma unroll
    for (int i = 0; i < kStrip; ++i) {
      if (p.epilogue.has_residual && x + i < shape.x.out)
        residuals[i] = *reinterpret_cast<uint4*>(pixel_of(p.residual, i));
    }
    p.epilogue.apply<float>(
        sums, [&](int i) { return table[i % kVectorChannels][threadIdx.x]; },
        [&](int i) { return channel_of<T>(residuals[i / kVectorChannels], i % kVectorChannels); });
#pragma unroll
    for (int i = 0; i < kStrip; ++i) {
      if (x + i < shape.x.out)
        store_rounded<kVectorChannels>(pixel_of(p.out, i), sums + i * kVectorChannels);
    }
  }
}

template <class T, int Taps>
void start(const Launch& shape, const Depthwise& p) {
  if (p.shape.x.stride == 1) return launch<convolve<T, Taps, 1>>(current_device(), shape, p);
  launch<convolve<T, Taps, 2>>(current_device(), shape, p);
}

template <class T>
void start(const Launch& shape, const Depthwise& p) {
  const int taps = p.shape.x.taps;
  (taps == 3 ? start<T, 3> : taps == 5 ? start<T, 5> : start<T, 7>)(shape, p);
}

}  // namespace

void convolve_depthwise(const ConvArgs& args) {
  const ConvShape& shape = args.shape;
  const ReadableImage input = readable_input(args), residual = readable_residual(args);
  Depthwise p{shape, input.image, args.filter, args.out, residual.image, args.epilogue};
  p.strips_across = at::ceil_div(shape.x.out, kStrip);
  p.strips = shape.samples * shape.y.out * p.strips_across;
  p.by_rows = Divider<uint32_t>(shape.y.out);
  p.by_strips_across = Divider<uint32_t>(p.strips_across);

  const unsigned vectors = shape.outputs / kVectorChannels;
  const unsigned columns = at::ceil_div<unsigned>(vectors, kMaxVectors);
  const unsigned width = at::round_up(at::ceil_div(vectors, columns), 2u),
                 height = kThreads / width;
  const unsigned resident = kBlocksPerSm * current_device().multiprocessors;
  const unsigned rows = std::clamp(resident / columns, 1u, at::ceil_div(p.strips, height));
  const Launch grid{{columns, rows}, {width, height}};
  args.dtype == c10::kHalf ? start<c10::Half>(grid, p) : start<c10::BFloat16>(grid, p);
}

}  // namespace trt_ops::gpu
