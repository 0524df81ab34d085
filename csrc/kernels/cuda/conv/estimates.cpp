#include "kernels/cuda/conv/estimates.h"

#include <cmath>

namespace trt_ops::gpu {
namespace {

// The time of two things that overlap, but not perfectly.
double overlapped(double a, double b) { return std::sqrt(std::hypot(a * a, b * b)); }

}  // namespace

// Adds the traffic with DRAM, and the copies that an untidy input or result needs.
double Estimates::with_memory(double busy_us, double rate) const {
  const int folded = folded_channels(s_);
  const double in = input_bytes() / s_.inputs * (folded ? folded : at::round_up(s_.inputs, 8));
  const double out = output_bytes() / s_.outputs * at::round_up(s_.outputs, 8);
  const auto copy = [&](double bytes) { return c_.copy_us + bytes / c_.copy_rate; };
  const double read = in * phases(s_.y) * phases(s_.x) / (s_.y.stride * s_.x.stride);
  return overlapped(busy_us, (read + out) / rate) +
         (s_.inputs % 8 != 0 ? copy(input_bytes() + in) : 0) +
         s_.untidy_results * copy(output_bytes() + out);
}

double Estimates::stock() const {
  const double memory_us = (input_bytes() + output_bytes()) / c_.stock_rate;
  const double after_us = c_.stock_us + 2 * output_bytes() / c_.stock_pass_rate;
  if (s_.groups > 1)
    return after_us + overlapped(output_bytes() * taps() / c_.stock_depthwise_tap_rate, memory_us);
  // cuDNN fills its own tiles with zeros, and copies operands whose channels are not whole vectors.
  const double depth = at::round_up(s_.inputs, s_.inputs == 1  ? 1
                                               : s_.inputs < 8 ? 8
                                                               : 32) *
                       taps();
  const double flops = output_bytes() / s_.outputs * at::round_up(s_.outputs, 64) * depth;
  const double busy_us = overlapped(flops / c_.stock_flop_rate, depth * c_.stock_depth_us);
  const double filter_us = taps() > 1 && s_.inputs > 1 && s_.has_tidy_filter
                               ? c_.stock_filter_us + filter_bytes() / c_.stock_filter_rate
                               : 0;
  const bool pads_input = s_.inputs > 8 && s_.inputs % 8 != 0;
  const bool pads = pads_input || (s_.inputs > 1 && s_.outputs % 8 != 0);
  const double padding_us = (pads ? c_.copy_us + memory_us : 0) +
                            (pads_input && taps() > 1 ? input_bytes() / c_.stock_padding_rate : 0);
  // From one input channel it writes planes, which we transpose if the result is channels_last.
  const double transposing_us =
      s_.inputs == 1 && s_.untidy_results == 0 ? c_.copy_us + 2 * output_bytes() / c_.copy_rate : 0;
  return after_us + filter_us + padding_us + transposing_us + overlapped(busy_us, memory_us);
}

double Estimates::tiled(const ConvPlan& plan, const ConvShape& s, const TileShape& tile) const {
  const bool streams = plan.kernel == ConvKernel::kStreamed;
  const double steps = 1.0 * at::ceil_div(s.inputs, kStepChannels) * s.y.taps * s.x.taps;
  const double slab_bytes = 2.0 * steps * kStepChannels * plan.channels;
  const double halos = 1.0 * at::ceil_div(s.inputs, kChunkChannels) * phases(s.y) * phases(s.x);
  const double halo_pixels = tile.halo_bytes() / kRowBytes;

  // For one tile. Narrow products wait for shared memory, not for the tensor cores.
  const double product_us = std::max(c_.product_us + plan.channels * c_.product_channel_us,
                                     plan.channels * c_.tensor_channel_us);
  const double products_us = plan.blocks * steps * product_us + halos * c_.halo_us;
  const double busy_us = overlapped(products_us, halos * halo_pixels * c_.halo_pixel_us);
  const double epilogue_us = c_.epilogue_us + plan.blocks * plan.channels * c_.epilogue_channel_us;

  const int64_t tiles = at::ceil_div(tile.tiles, team_size(s, plan, tile.tiles, sms_));
  const int waves = at::ceil_div(at::ceil_div(s.outputs, plan.channels), sms_);
  const double rereads_us =
      input_bytes() * (at::ceil_div(s.outputs, plan.channels) - 1) / c_.reread_rate;
  if (streams) {
    const double pairs = waves * at::ceil_div<int64_t>(tiles, 2);
    return c_.streamed_us + filter_bytes() / c_.streamed_pack_rate +
           with_memory(pairs * (2 * busy_us + epilogue_us), c_.tiled_rate) + rereads_us;
  }
  const double packing_us =
      slab_bytes / (taps() > 1 ? c_.resident_gather_rate : c_.resident_copy_rate);
  const double tile_us = std::max(busy_us, (busy_us + epilogue_us) / 2);
  return c_.resident_us + waves * packing_us +
         with_memory(waves * (tiles * tile_us + epilogue_us), c_.tiled_rate) + rereads_us;
}

double Estimates::direct(const ConvPlan& plan) const {
  const int64_t count = direct::arrange(s_).count;
  const int64_t tiles = at::ceil_div(count, team_size(s_, plan, count, sms_)) *
                        at::ceil_div(at::ceil_div(s_.outputs, plan.channels), sms_);
  const double products_us = at::ceil_div(s_.inputs, kStepChannels) * c_.direct_step_us;
  const double tile_us = plan.channels > direct::kChannels
                             ? 2 * products_us + c_.direct_split_tile_us
                             : products_us + c_.direct_tile_us;
  return c_.direct_us + with_memory(tiles * tile_us, c_.direct_rate);
}

double Estimates::depthwise() const {
  return c_.depthwise_us + s_.y.taps * s_.x.stride * c_.depthwise_row_us +
         with_memory(output_bytes() * taps() / c_.depthwise_tap_rate, c_.depthwise_rate);
}

}  // namespace trt_ops::gpu
