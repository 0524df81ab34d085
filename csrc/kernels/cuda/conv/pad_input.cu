#include <ATen/ceil_div.h>

#include "kernels/cuda/conv/geometry.h"
#include "kernels/cuda/conv/launchers.h"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/pack.cuh"
#include "kernels/indexer.h"

namespace trt_ops::gpu {
namespace {

constexpr int kThreads = 256, kWidth = 8;

struct Padding {
  Image in;
  uint32_t rows, columns, channels;  // of the input
  uint32_t left, padded_channels, row_vectors;
  uint64_t vectors;
  Divider<uint64_t> by_row_vectors;
  Divider<uint32_t> by_rows, by_padded_channels;
};

__global__ void __launch_bounds__(kThreads)
    copy_padded(const __grid_constant__ Padding p, uint16_t* out) {
  const uint64_t vector = uint64_t{blockIdx.x} * kThreads + threadIdx.x;
  const uint32_t row = p.by_row_vectors.divide(vector), sample = p.by_rows.divide(row);
  const uint32_t first = (vector - uint64_t{row} * p.row_vectors) * kWidth;
  const uint16_t* const in =
      reinterpret_cast<uint16_t*>(p.in.data) + p.in.offset(sample, 0, row - sample * p.rows, 0);
  release_next_kernel();
  await_previous_kernel();
  if (vector >= p.vectors) return;
  Pack<uint16_t, kWidth> pack;
#pragma unroll
  for (int i = 0; i < kWidth; ++i) {
    const uint32_t pixel = p.by_padded_channels.divide(first + i), column = pixel - p.left;
    const uint32_t channel = first + i - pixel * p.padded_channels;
    const bool present = column < p.columns && channel < p.channels;
    pack.value[i] = present ? in[column * p.in.column + channel * p.in.channel] : 0;
  }
  store(out + vector * kWidth, pack);
}

}  // namespace

PaddedInput pad_input(const ConvArgs& args, int channels, int left, int64_t columns) {
  const ConvShape& shape = args.shape;
  const int64_t row = at::round_up<int64_t>(columns * channels, kWidth), sample = row * shape.y.in;
  const Scratch memory = allocate_scratch(shape.samples * sample * sizeof(uint16_t));
  Padding p{args.in};
  p.rows = shape.y.in, p.columns = shape.x.in, p.channels = shape.inputs;
  p.left = left, p.padded_channels = channels, p.row_vectors = row / kWidth;
  p.vectors = shape.samples * sample / kWidth;
  p.by_row_vectors = Divider<uint64_t>(p.row_vectors);
  p.by_rows = Divider<uint32_t>(p.rows);
  p.by_padded_channels = Divider<uint32_t>(channels);
  launch<copy_padded>(current_device(),
                      {dim3(at::ceil_div<uint64_t>(p.vectors, kThreads)), kThreads}, p,
                      reinterpret_cast<uint16_t*>(memory.get()));
  return {memory, {memory.get(), sample, 1, row, channels}};
}

PaddedInput readable_input(const ConvArgs& args) {
  const ConvShape& shape = args.shape;
  if (const int channels = folded_channels(shape)) {
    const int64_t columns = int64_t{shape.x.out - 1} * shape.x.stride + shape.x.taps;
    PaddedInput folded = pad_input(args, channels, shape.x.padding, columns);
    folded.image.column *= shape.x.stride;  // so that neighbouring pixels overlap
    return folded;
  }
  if (args.in.is_boxable(shape.samples, shape.y.in, shape.x.in)) return {nullptr, args.in};
  return pad_input(args, at::round_up(shape.inputs, kWidth), 0, shape.x.in);
}

}  // namespace trt_ops::gpu
