// How long each kernel takes for a shape, in microseconds. Host arithmetic only.
#pragma once

#include "kernels/cuda/conv/geometry.h"

namespace trt_ops::gpu {

// Fitted to the times of all kernels on an H100, from `python -m benchmarks convolutions --peers
// kernels`. A name that ends in a unit is a cost, and one that ends in `rate` is bytes per
// microsecond.
struct Costs {
  double copy_us = 1.6;
  double copy_rate = 2.6e6;
  double tiled_rate = 2.8e6;
  double reread_rate = 7.1e7;
  double resident_us = 2.9;
  double resident_gather_rate = 1.2e4;
  double resident_copy_rate = 2.4e4;
  double streamed_us = 3.7;
  double streamed_pack_rate = 1.8e6;
  double product_us = 0.0098;
  double product_channel_us = 0.00016;
  double tensor_channel_us = 0.00028;
  double halo_us = 0.14;
  double halo_pixel_us = 0.0018;
  double epilogue_us = 0.73;
  double epilogue_channel_us = 0.003;
  double direct_rate = 9.8e6;
  double direct_us = 3.7;
  double direct_step_us = 0.59;
  double direct_tile_us = 0.77;
  double direct_split_tile_us = 2.6;
  double depthwise_rate = 2.6e6;
  double depthwise_us = 3.7;
  double depthwise_row_us = 0.24;
  double depthwise_tap_rate = 1.5e7;
  double stock_us = 5.4;
  double stock_flop_rate = 6.3e8;
  double stock_rate = 2.7e6;
  double stock_pass_rate = 2.8e6;
  double stock_padding_rate = 4.8e5;
  double stock_depth_us = 0.002;
  double stock_filter_us = 5.3;
  double stock_filter_rate = 2.3e6;
  double stock_depthwise_tap_rate = 1.4e7;
};

class Estimates {
 public:
  Estimates(const ConvShape& shape, int multiprocessors, const Costs& costs = {})
      : s_(shape), sms_(multiprocessors), c_(costs) {}

  double stock() const;  // PyTorch's convolution, and then our pass
  double tiled(const ConvPlan& plan, const ConvShape& tiled, const TileShape& tile) const;
  double direct(const ConvPlan& plan) const;
  double depthwise() const;

 private:
  double input_bytes() const { return 2.0 * s_.samples * s_.y.in * s_.x.in * s_.inputs; }
  double output_bytes() const { return 2.0 * s_.samples * s_.y.out * s_.x.out * s_.outputs; }
  double taps() const { return s_.y.taps * s_.x.taps; }
  double filter_bytes() const { return 2.0 * s_.outputs * (s_.inputs / s_.groups) * taps(); }
  double with_memory(double busy_us, double rate) const;

  const ConvShape s_;
  const int sms_;
  const Costs c_;
};

}  // namespace trt_ops::gpu
