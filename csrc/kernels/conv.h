// A convolution and its epilogue, for the GPUs that have kernels for both in one.
#pragma once

#include <string>

#include "kernels/epilogue.h"
#include "kernels/view.h"

namespace trt_ops {

// [samples, channels, rows, columns], with strides in elements. A filter's samples are its outputs.
struct Image {
  char* data = nullptr;
  int64_t sample = 0, channel = 0, row = 0, column = 0;
  int64_t plane = 0;  // in 3-D

  C10_HOST_DEVICE int64_t offset(int64_t n, int64_t c, int64_t y, int64_t x) const {
    return n * sample + c * channel + y * row + x * column;
  }

  // Whether each pixel's channels start a run of aligned 16-byte vectors of 16-bit values.
  bool has_channel_vectors() const {
    return channel == 1 && is_aligned(data, 16) && (sample | row | column) % 8 == 0;
  }

  // And whether the copy engine can address them, which takes no broadcasting.
  bool is_boxable(int64_t samples, int64_t rows, int64_t columns) const {
    return has_channel_vectors() && (sample || samples == 1) && (row || rows == 1) &&
           (column || columns == 1);
  }
};

// The planes, the rows or the columns.
struct Axis {
  int32_t in, out, taps, stride, padding, dilation;
};

struct ConvShape {
  int32_t samples, inputs, outputs, groups;  // inputs and outputs count channels
  Axis z, y, x;                              // of which the last `axes` are real
  int32_t axes;
  int32_t has_tidy_filter;  // contiguous and aligned
  int32_t untidy_results;   // of the result and the residual, each of which then needs a copy
};

// In 2-D, `out` is boxable, with room for whole vectors of channels.
struct ConvArgs {
  c10::ScalarType dtype;  // float16 or bfloat16
  ConvShape shape;
  Image in, filter, out, residual;
  Epilogue epilogue;  // the same for every sample
};

// Which kernel convolves, and with what tile. docs/convolution.md explains them.
enum class ConvKernel { kStock, kResident, kStreamed, kDirect, kDepthwise, kDepthwise1d, kThin3d };

struct ConvPlan {
  ConvKernel kernel = ConvKernel::kStock;
  int channels = 0, blocks = 0;  // of a tile

  std::string name() const {
    if (kernel == ConvKernel::kDepthwise1d) return "depthwise 1-D";
    if (kernel == ConvKernel::kThin3d) return "thin 3-D";
    if (channels == 0) return kernel == ConvKernel::kStock ? "stock" : "depthwise";
    if (kernel == ConvKernel::kDirect) return c10::str("direct ", channels);
    return c10::str(kernel == ConvKernel::kResident ? "resident " : "streamed ", channels, "x",
                    blocks);
  }
};

}  // namespace trt_ops
