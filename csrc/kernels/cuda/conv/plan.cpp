// Chooses a convolution's kernel from its shape.
#include <cstring>
#include <vector>

#include "kernels/cuda/conv/estimates.h"
#include "kernels/cuda/conv/launchers.h"
#include "kernels/kernels.h"

namespace trt_ops::gpu {
namespace {

constexpr int kMinLine = 128;  // outputs in a row, for kDepthwise1d
constexpr int kMinThinVoxels = 1 << 15;
constexpr double kStockMargin = 1.05;  // by which ours must be expected to win

bool is_depthwise(const ConvShape& s) { return s.groups == s.inputs && s.groups == s.outputs; }

bool fits_depthwise(const ConvShape& s) {
  const int taps = s.x.taps;
  return is_depthwise(s) && s.inputs % 8 == 0 && s.y.taps == taps &&
         (taps == 3 || taps == 5 || taps == 7) && s.x.stride <= 2 && s.x.dilation == 1;
}

bool fits_direct(const ConvShape& s, int channels) {
  const auto is_plain = [](const Axis& a) {
    return a.taps == 3 && a.stride == 1 && a.dilation == 1;
  };
  return s.has_tidy_filter && is_plain(s.y) && is_plain(s.x) && s.inputs % 8 == 0 &&
         (channels > direct::kChannels || s.inputs <= kChunkChannels);
}

// Calls `offer(plan, microseconds)` for each kernel of ours that can run a 2-D convolution.
template <class Offer>
void for_each_plan(const ConvShape& shape, const Estimates& estimates, int shared_bytes,
                   Offer offer) {
  if (shape.groups > 1) {
    if (fits_depthwise(shape)) offer({ConvKernel::kDepthwise}, estimates.depthwise());
    return;
  }
  for (const int channels : {direct::kChannels, 2 * direct::kChannels}) {
    const ConvPlan plan{ConvKernel::kDirect, channels};
    if (fits_direct(shape, channels)) offer(plan, estimates.direct(plan));
  }
  const ConvShape tiled = as_tiled(shape, /*pixels_adjoin=*/true);
  for (const auto [channels, blocks] : kTileSizes) {
    const std::optional<TileShape> tile = arrange_tile(tiled, blocks);
    for (const ConvKernel kernel : {ConvKernel::kResident, ConvKernel::kStreamed}) {
      const ConvPlan plan{kernel, channels, blocks};
      if (tile && divide_shared_memory(tiled, plan, *tile, shared_bytes))
        offer(plan, estimates.tiled(plan, tiled, *tile));
    }
  }
}

ConvPlan choose(const ConvShape& s, const Device& device, std::string_view forced) {
  if (device.capability != 90 || forced == "stock") return {};
  if (s.axes == 1) {
    const bool wins = is_depthwise(s) && s.x.stride == 1 && s.x.out >= kMinLine;
    return {wins ? ConvKernel::kDepthwise1d : ConvKernel::kStock};
  }
  if (s.axes == 3) {
    const bool fits = s.groups == 1 && std::max(s.inputs, s.outputs) <= kMaxThinChannels &&
                      int64_t{s.z.taps} * s.y.taps * s.x.taps <= kMaxThinTaps;
    const bool wins =
        int64_t{s.samples} * s.z.out * s.y.out * s.x.out >= kMinThinVoxels || !forced.empty();
    return {fits && wins ? ConvKernel::kThin3d : ConvKernel::kStock};
  }
  const Estimates estimates(s, device.multiprocessors);
  ConvPlan best;
  double best_us = estimates.stock() / kStockMargin;
  for_each_plan(s, estimates, device.shared_bytes, [&](const ConvPlan& plan, double us) {
    if (!forced.empty() && plan.name() == forced) us = 0;
    if (us < best_us) best = plan, best_us = us;
  });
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
  thread_local std::vector<Choice> recent(1024);
  const std::string_view bytes(reinterpret_cast<const char*>(&shape), sizeof(shape));
  Choice& choice = recent[std::hash<std::string_view>{}(bytes) % recent.size()];
  if (choice.device != &device || std::memcmp(&choice.shape, &shape, sizeof(shape)) != 0) {
    choice = {shape, &device, choose(shape, device, {})};
  }
  return choice.plan;
}

void run(const ConvArgs& args, const ConvPlan& plan) {
  switch (plan.kernel) {
    case ConvKernel::kDirect:
      return convolve_direct(args, plan);
    case ConvKernel::kDepthwise:
      return convolve_depthwise(args);
    case ConvKernel::kDepthwise1d:
      return convolve_depthwise_1d(args);
    case ConvKernel::kThin3d:
      return convolve_thin_3d(args);
    default:
      return convolve_tiled(args, plan);
  }
}

}  // namespace trt_ops::gpu
