// Chooses a convolution's kernel by estimating each one's time from the shape. The constants were
// fitted to `python -m benchmarks convolutions` on an H100.
#include <cstring>
#include <vector>

#include "kernels/cuda/conv/geometry.h"
#include "kernels/cuda/conv/launchers.h"
#include "kernels/kernels.h"

namespace trt_ops::gpu {
namespace {

constexpr int kMinLine = 128;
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
  const double products = plan.blocks * steps * std::max(plan.channels / 2, 32 + plan.channels / 3);
  const double loads = (halo_bytes + (resident ? 0 : slab_bytes / 2)) / kL2BytesPerSmCycle;
  const double stores = 900 + 4.0 * plan.blocks * plan.channels;

  const int64_t team = team_size(s, plan, tile.tiles, sms), tiles = at::ceil_div(tile.tiles, team);
  const int64_t waves = at::ceil_div<int64_t>(at::ceil_div(s.outputs, plan.channels), sms);
  const double cycles =
      resident ? slab_bytes / kPackedBytesPerCycle + stores +
                     tiles * std::max({products + 300, loads, (products + stores) / 2})
               : at::ceil_div<int64_t>(tiles, 2) * (2 * std::max(products, loads) + stores);
  return (resident ? 3 : 6) + waves * cycles / kCyclesPerUs;
}

bool fits_direct(const ConvShape& s, int channels) {
  const auto is_plain = [](const Axis& a) {
    return a.taps == 3 && a.stride == 1 && a.dilation == 1;
  };
  return s.has_tidy_filter && is_plain(s.y) && is_plain(s.x) && s.inputs % 8 == 0 &&
         (channels > direct::kChannels || s.inputs <= kChunkChannels);
}

double direct_us(const ConvShape& s, const ConvPlan& plan, int sms) {
  if (s.outputs <= 32) return 1e9;
  const int64_t count = direct::arrange(s).count;
  const int64_t tiles = at::ceil_div(count, team_size(s, plan, count, sms));
  return 4 + tiles *
                 (at::ceil_div(s.inputs, kStepChannels) * 9.0 * 112 * plan.channels / 64 +
                  (plan.channels > 64 ? 1500 : 0)) /
                 kCyclesPerUs;
}

bool fits_depthwise(const ConvShape& s) {
  const int taps = s.x.taps;
  return s.groups == s.inputs && s.outputs == s.inputs && s.inputs % 8 == 0 && s.y.taps == taps &&
         (taps == 3 || taps == 5 || taps == 7) && s.x.stride <= 2 && s.x.dilation == 1;
}

ConvPlan choose(const ConvShape& shape, const Device& device, std::string_view forced) {
  if (device.capability != 90 || forced == "stock") return {};
  if (shape.is_line) {
    const bool fits = shape.groups == shape.inputs && shape.groups == shape.outputs &&
                      shape.x.stride == 1 && shape.x.out >= kMinLine;
    return {fits ? ConvKernel::kDepthwise1d : ConvKernel::kStock};
  }
  if (shape.groups > 1)
    return {fits_depthwise(shape) ? ConvKernel::kDepthwise : ConvKernel::kStock};

  const ConvShape tiled = as_tiled(shape, /*pixels_adjoin=*/true);
  ConvPlan best;
  double best_us = stock_us(shape);
  for (const int channels : {direct::kChannels, 2 * direct::kChannels}) {
    const ConvPlan plan{ConvKernel::kDirect, channels};
    if (!fits_direct(shape, channels)) continue;
    if (!forced.empty() && plan.name() == forced) return plan;
    const double us = direct_us(shape, plan, device.multiprocessors);
    if (us < best_us) best = plan, best_us = us;
  }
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

}  // namespace

// Choosing takes as long as a launch, so each thread remembers its recent choices.
ConvPlan plan_conv(const ConvShape& shape, std::string_view forced) {
  const Device& device = current_device();
  if (!forced.empty()) return choose(shape, device, forced);
  struct Choice {
    ConvShape shape;
    const Device* device;
    ConvPlan plan;
  };
  static_assert(std::has_unique_object_representations_v<ConvShape>);
  thread_local std::vector<Choice> recent(512);
  const std::string_view bytes(reinterpret_cast<const char*>(&shape), sizeof(shape));
  Choice& choice = recent[std::hash<std::string_view>{}(bytes) % recent.size()];
  if (choice.device != &device || std::memcmp(&choice.shape, &shape, sizeof(shape)) != 0) {
    choice = {shape, &device, choose(shape, device, {})};
  }
  return choice.plan;
}

void run(const ConvArgs& args, const ConvPlan& plan) {
  if (plan.kernel == ConvKernel::kDepthwise) return convolve_depthwise(args);
  if (plan.kernel == ConvKernel::kDirect) return convolve_direct(args, plan);
  if (plan.kernel == ConvKernel::kDepthwise1d) return convolve_depthwise_1d(args);
  convolve_tiled(args, plan);
}

}  // namespace trt_ops::gpu
