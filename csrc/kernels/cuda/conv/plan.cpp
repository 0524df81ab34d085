// Chooses a convolution's kernel by estimating each one's time from the shape. The constants were
// fitted to `python -m benchmarks convolutions` on an H100.
#include "kernels/cuda/conv/geometry.h"
#include "kernels/cuda/conv/launchers.h"
#include "kernels/kernels.h"

namespace trt_ops::gpu {
namespace {

constexpr double kCyclesPerUs = 1700;
constexpr double kDramBytesPerUs = 2.8e6;
constexpr double kL2BytesPerSmCycle = 26;
constexpr double kPackedBytesPerCycle = 14;
constexpr double kStockFlopsPerUs = 620e6;

double output_bytes(const ConvShape& s) { return 2.0 * s.samples * s.y.out * s.x.out * s.outputs; }
double input_bytes(const ConvShape& s) { return 2.0 * s.samples * s.y.in * s.x.in * s.inputs; }

// cuDNN at its best, then our pass. It pads few channels out to its own tiles.
double stock_us(const ConvShape& s) {
  const double flops = output_bytes(s) / s.outputs * at::round_up(s.outputs, 64) *
                       at::round_up(s.inputs, 32) * s.y.taps * s.x.taps;
  const double memory_us = (input_bytes(s) + output_bytes(s)) / kDramBytesPerUs;
  return 9 + std::max(flops / kStockFlopsPerUs, memory_us) + 2 * output_bytes(s) / kDramBytesPerUs;
}

double tiled_us(const ConvShape& s, const ConvPlan& plan, const TileShape& tile, int sms) {
  const bool resident = plan.kernel == ConvKernel::kResident;
  const double steps = 1.0 * at::ceil_div(s.inputs, kStepChannels) * s.y.taps * s.x.taps;
  const double slab_bytes = 1.0 * slab_count(s) * plan.channels * kRowBytes;
  const double halo_bytes = 1.0 * tile.halo_bytes() * at::round_up(s.inputs, 32) / kChunkChannels *
                            phases(s.y) * phases(s.x);
  // Cycles for one tile. Narrow products wait for shared memory, not for the tensor cores.
  const double products = plan.blocks * steps * std::max(plan.channels / 2, 19 + plan.channels / 4);
  const double loads = (halo_bytes + (resident ? 0 : slab_bytes / 2)) / kL2BytesPerSmCycle;
  const double stores = 500 + 6.0 * plan.blocks * plan.channels;

  const int64_t team = team_size(s, plan, tile, sms), tiles = at::ceil_div(tile.tiles, team);
  const int64_t waves = at::ceil_div<int64_t>(at::ceil_div(s.outputs, plan.channels), sms);
  const double cycles =
      resident ? slab_bytes / kPackedBytesPerCycle + stores +
                     tiles * std::max({products, loads, (products + stores) / 2})
               : at::ceil_div<int64_t>(tiles, 2) * (2 * std::max(products, loads) + stores);
  return (resident ? 3 : 6) + waves * cycles / kCyclesPerUs;
}

bool fits_depthwise(const ConvShape& s) {
  const int taps = s.x.taps;
  return s.groups == s.inputs && s.outputs == s.inputs && s.inputs % 8 == 0 && s.y.taps == taps &&
         (taps == 3 || taps == 5 || taps == 7) && s.x.stride <= 2 && s.x.dilation == 1;
}

}  // namespace

ConvPlan plan_conv(const ConvShape& shape, std::string_view forced) {
  const Device& device = current_device();
  if (device.capability != 90 || forced == "stock") return {};
  if (shape.groups > 1)
    return {fits_depthwise(shape) ? ConvKernel::kDepthwise : ConvKernel::kStock};

  const ConvShape tiled = as_tiled(shape, /*pixels_adjoin=*/true);
  ConvPlan best;
  double best_us = stock_us(shape);
  std::optional<TileShape> tile;
  int arranged = 0;
  for (const auto [channels, blocks] : kTileSizes) {
    if (std::exchange(arranged, blocks) != blocks) tile = arrange_tile(tiled, blocks);
    for (const ConvKernel kernel : {ConvKernel::kResident, ConvKernel::kStreamed}) {
      const ConvPlan plan{kernel, channels, blocks};
      if (!tile || !divide_shared_memory(tiled, plan, *tile, device.shared_bytes)) continue;
      if (!forced.empty() && plan.name() == forced) return plan;
      const double us = tiled_us(tiled, plan, *tile, device.multiprocessors);
      if (us < best_us) best = plan, best_us = us;
    }
  }
  return best;
}

void run(const ConvArgs& args, const ConvPlan& plan) {
  if (plan.kernel == ConvKernel::kDepthwise) return convolve_depthwise(args);
  convolve_tiled(args, plan);
}

}  // namespace trt_ops::gpu
