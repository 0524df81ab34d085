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

struct Size {
  int samples, channels, rows, columns;
};

// A copy with `channels` per pixel and `columns` per row, of which the first `left` are padding.
// All that the image lacks is zero.
ReadableImage padded(const Image& image, Size size, int channels, int left, int64_t columns) {
  const int64_t row = at::round_up<int64_t>(columns * channels, kWidth), sample = row * size.rows;
  const Scratch memory = allocate_scratch(size.samples * sample * sizeof(uint16_t));
  Padding p{image};
  p.rows = size.rows, p.columns = size.columns, p.channels = size.channels;
  p.left = left, p.padded_channels = channels, p.row_vectors = row / kWidth;
  p.vectors = size.samples * sample / kWidth;
  p.by_row_vectors = Divider<uint64_t>(p.row_vectors);
  p.by_rows = Divider<uint32_t>(p.rows);
  p.by_padded_channels = Divider<uint32_t>(channels);
  launch<copy_padded>(current_device(),
                      {dim3(at::ceil_div<uint64_t>(p.vectors, kThreads)), kThreads}, p,
                      reinterpret_cast<uint16_t*>(memory.get()));
  return {memory, {memory.get(), sample, 1, row, channels}};
}

ReadableImage readable(const Image& image, Size size) {
  if (image.is_boxable(size.samples, size.rows, size.columns)) return {nullptr, image};
  return padded(image, size, at::round_up(size.channels, kWidth), 0, size.columns);
}

}  // namespace

ReadableImage readable_input(const ConvArgs& args) {
  const ConvShape& s = args.shape;
  const Size size{s.samples, s.inputs, s.y.in, s.x.in};
  const int channels = folded_channels(s);
  if (channels == 0) return readable(args.in, size);
  const int64_t columns = int64_t{s.x.out - 1} * s.x.stride + s.x.taps;
  ReadableImage folded = padded(args.in, size, channels, s.x.padding, columns);
  folded.image.column *= s.x.stride;  // so that neighbouring pixels overlap
  return folded;
}

ReadableImage readable_residual(const ConvArgs& args) {
  const ConvShape& s = args.shape;
  if (!args.epilogue.has_residual) return {};
  const Size size{s.samples, s.outputs, s.y.out, s.x.out};
  // The kernels read whole vectors, which must not reach past its end.
  if (s.outputs % kWidth == 0) return readable(args.residual, size);
  return padded(args.residual, size, at::round_up(s.outputs, kWidth), 0, s.x.out);
}

}  // namespace trt_ops::gpu
