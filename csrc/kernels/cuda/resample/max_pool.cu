// A thread finds the maxima of one output pixel's window for 16 bytes of channels.
#include <ATen/ceil_div.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/pack.cuh"
#include "kernels/indexer.h"
#include "kernels/kernels.h"

namespace trt_ops::gpu {
namespace {

constexpr int kThreads = 256;

// A NaN wins, as in PyTorch.
template <class T>
__device__ T larger(T a, T b) {
  const opmath_type<T> first = a, second = b;
  return second > first || second != second ? b : a;
}

#if __CUDA_ARCH__ >= 800
template <>
__device__ __half2 larger(__half2 a, __half2 b) {
  return __hmax2_nan(a, b);
}
template <>
__device__ __nv_bfloat162 larger(__nv_bfloat162 a, __nv_bfloat162 b) {
  return __hmax2_nan(a, b);
}

template <class T>
using Lane =
    std::conditional_t<std::is_same_v<T, c10::Half>, __half2,
                       std::conditional_t<std::is_same_v<T, c10::BFloat16>, __nv_bfloat162, T>>;
#else
template <class T>
using Lane = T;
#endif

struct Walk {
  uint32_t threads, vectors;
  Divider<uint32_t> by_vectors, by_columns, by_rows;
};

// Outside the image it rereads the edge, which lies in the window too.
template <class T>
__global__ void __launch_bounds__(kThreads)
    find_maxima(const __grid_constant__ MaxPoolArgs p, const Walk walk) {
  using Lanes = Pack<Lane<T>, kVectorBytes / sizeof(Lane<T>)>;
  const uint32_t thread = blockIdx.x * kThreads + threadIdx.x,
                 pixel = walk.by_vectors.divide(thread);
  const uint32_t row = walk.by_columns.divide(pixel), sample = walk.by_rows.divide(row);
  const int top = (row - sample * p.y.out) * p.y.stride - p.y.padding;
  const int left = (pixel - row * p.x.out) * p.x.stride - p.x.padding;
  const uint4* const in = reinterpret_cast<const uint4*>(p.in) +
                          uint64_t{sample} * p.y.in * p.x.in * p.pixel_vectors +
                          (thread - pixel * walk.vectors);
  const auto read = [&](int y, int x) {
    const uint32_t place = min(max(y, 0), p.y.in - 1) * p.x.in + min(max(x, 0), p.x.in - 1);
    return from_bits<Lanes>(uint4(in[uint64_t{place} * p.pixel_vectors]));
  };
  release_next_kernel();
  await_previous_kernel();
  if (thread >= walk.threads) return;
  Lanes best = read(top, left);
  for (int y = 0; y < p.y.taps; ++y) {
    // Three at a time, so that their loads are in flight together.
    for (int x = 0; x < p.x.taps; x += 3) {
      Lanes values[3];
#pragma unroll
      for (int i = 0; i < 3; ++i) values[i] = read(top + y, left + min(x + i, p.x.taps - 1));
#pragma unroll
      for (int i = 0; i < 3; ++i) {
#pragma unroll
        for (int lane = 0; lane < sizeof(Lanes) / sizeof(Lane<T>); ++lane)
          best.value[lane] = larger(best.value[lane], values[i].value[lane]);
      }
    }
  }
  reinterpret_cast<uint4*>(p.out)[thread] = from_bits<uint4>(best);
}

}  // namespace

void run(const MaxPoolArgs& args) {
  const uint32_t vectors = args.channels * c10::elementSize(args.dtype) / kVectorBytes;
  const uint32_t threads = args.samples * args.y.out * args.x.out * vectors;
  const Walk walk{threads, vectors, Divider<uint32_t>(vectors), Divider<uint32_t>(args.x.out),
                  Divider<uint32_t>(args.y.out)};
  visit_floating(args.dtype, [&](auto tag) {
    launch<find_maxima<TRT_OPS_TYPE_OF(tag)>>(
        current_device(), {at::ceil_div<uint32_t>(threads, kThreads), kThreads}, args, walk);
  });
}

}  // namespace trt_ops::gpu
