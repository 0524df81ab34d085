// A 3-D convolution of a few channels, such as a segmentation network's last. That is too few for
// the tensor cores. A thread computes all channels of several voxels, through L1, at any strides.
#include <ATen/ceil_div.h>

#include "kernels/cuda/conv/launchers.h"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/pack.cuh"
#include "kernels/indexer.h"

namespace trt_ops::gpu {
namespace {

constexpr int kThreads = 256, kChannels = kMaxThinChannels;
constexpr int kVoxels = 4;  // per thread, one behind another along z

struct Walk {
  uint32_t threads, stacks;
  Divider<uint32_t> by_columns, by_rows, by_stacks;
};

template <class T>
__global__ void __launch_bounds__(kThreads)
    convolve_voxels(const __grid_constant__ ConvArgs p, const Walk walk) {
  __shared__ Pack<float, kChannels> weights[kMaxThinTaps * kChannels];  // by tap and input channel
  __shared__ Coefficients<float> table[kChannels];
  const ConvShape& s = p.shape;
  const auto at = [](const Image& image, int n, int c, int z, int y, int x) {
    return reinterpret_cast<T*>(image.data) + image.offset(n, c, y, x) + z * image.plane;
  };
  release_next_kernel();
  await_previous_kernel();
  for (int i = threadIdx.x; i < s.z.taps * s.y.taps * s.x.taps * s.inputs * kChannels;
       i += kThreads) {
    const int output = min(i % kChannels, s.outputs - 1), tap = i / kChannels / s.inputs;
    weights[i / kChannels].value[i % kChannels] =
        *at(p.filter, output, i / kChannels % s.inputs, tap / s.x.taps / s.y.taps,
            tap / s.x.taps % s.y.taps, tap % s.x.taps);
  }
  if (threadIdx.x < kChannels)
    table[threadIdx.x] = p.epilogue.coefficients<float>(0, min(threadIdx.x, s.outputs - 1));
  __syncthreads();

  for (uint32_t thread = blockIdx.x * kThreads + threadIdx.x; thread < walk.threads;
       thread += gridDim.x * kThreads) {
    const uint32_t row = walk.by_columns.divide(thread), stack = walk.by_rows.divide(row);
    const int n = walk.by_stacks.divide(stack), z = (stack - n * walk.stacks) * kVoxels;
    const int y = row - stack * s.y.out, x = thread - row * s.x.out;
    const auto source = [](const Axis& axis, int out, int tap) {
      return out * axis.stride - axis.padding + tap * axis.dilation;
    };
    const auto is_inside = [](const Axis& axis, uint32_t in) { return in < axis.in; };
    float sums[kVoxels * kChannels] = {};
    const Pack<float, kChannels>* weight = weights;
    for (int kz = 0; kz < s.z.taps; ++kz) {
      for (int ky = 0; ky < s.y.taps; ++ky) {
        for (int kx = 0; kx < s.x.taps; ++kx) {
          const int plane = source(s.z, z, kz), row = source(s.y, y, ky),
                    column = source(s.x, x, kx);
          const bool in_plane = is_inside(s.y, row) && is_inside(s.x, column);
          const T* in = at(p.in, n, 0, plane, row, column);
          for (int c = 0; c < s.inputs; ++c, ++weight, in += p.in.channel) {
#pragma unroll
            for (int v = 0; v < kVoxels; ++v) {
              const bool present = in_plane && is_inside(s.z, plane + v * s.z.stride);
              const float value = present ? in[v * s.z.stride * p.in.plane] : T{};
#pragma unroll
              for (int o = 0; o < kChannels; ++o)
                sums[v * kChannels + o] += value * weight->value[o];
            }
          }
        }
      }
    }
    const auto is_present = [&](int i) {
      return i % kChannels < s.outputs && z + i / kChannels < s.z.out;
    };
    const auto place = [&](const Image& image, int i) {
      return at(image, n, i % kChannels, z + i / kChannels, y, x);
    };
    p.epilogue.apply<float>(
        sums, [&](int i) { return table[i % kChannels]; },
        [&](int i) -> float { return is_present(i) ? *place(p.residual, i) : T{}; });
#pragma unroll
    for (int i = 0; i < kVoxels * kChannels; ++i) {
      if (is_present(i)) *place(p.out, i) = sums[i];
    }
  }
}

}  // namespace

void convolve_thin_3d(const ConvArgs& args) {
  const ConvShape& s = args.shape;
  const Device& device = current_device();
  const uint32_t stacks = at::ceil_div(s.z.out, kVoxels),
                 threads = s.samples * stacks * s.y.out * s.x.out;
  const Walk walk{threads, stacks, Divider<uint32_t>(s.x.out), Divider<uint32_t>(s.y.out),
                  Divider<uint32_t>(stacks)};
  const Launch grid{
      std::min<uint32_t>(at::ceil_div<uint32_t>(threads, kThreads), 16 * device.multiprocessors),
      kThreads};
  if (args.dtype == c10::kHalf) return launch<convolve_voxels<c10::Half>>(device, grid, args, walk);
  launch<convolve_voxels<c10::BFloat16>>(device, grid, args, walk);
}

}  // namespace trt_ops::gpu
