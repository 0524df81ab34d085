#include "kernels/cuda/conv/geometry.h"

#include <numeric>

namespace trt_ops::gpu {

int folded_channels(const ConvShape& shape) {
  const Axis& x = shape.x;
  if (shape.inputs >= 8 || x.taps == 1 || x.dilation > 1) return 0;
  // The copy engine steps from pixel to pixel by multiples of 16 bytes.
  const int channels = at::round_up(shape.inputs, 8 / std::gcd(8, x.stride));
  return int64_t{channels} * x.taps <= kChunkChannels ? channels : 0;
}

ConvShape as_tiled(const ConvShape& shape, bool pixels_adjoin) {
  ConvShape tiled = shape;
  if (const int channels = folded_channels(shape)) {
    tiled.inputs = channels * shape.x.taps;
    tiled.x = {shape.x.out, shape.x.out, 1, 1, 0, 1};
    return tiled;
  }
  const auto is_pointwise = [](const Axis& a) {
    return a.taps == 1 && a.stride == 1 && !a.padding;
  };
  const int64_t pixels = int64_t{shape.samples} * shape.y.out * shape.x.out;
  if (pixels_adjoin && is_pointwise(shape.y) && is_pointwise(shape.x) && pixels % kBlockSide == 0) {
    tiled.samples = 1;
    tiled.y.in = tiled.y.out = pixels / kBlockSide;
    tiled.x.in = tiled.x.out = kBlockSide;
  }
  return tiled;
}

std::optional<TileShape> arrange_tile(const ConvShape& shape, int blocks) {
  constexpr int kMaxBoxSize = 256, kMaxBoxStride = 8;
  const auto is_fetchable = [](const Axis& axis, int halo) {
    return axis.stride <= kMaxBoxStride && (axis.stride == 1 || axis.dilation == 1) &&
           (halo - 1) * axis.stride < kMaxBoxSize;
  };
  std::optional<TileShape> best;
  for (int columns = blocks; columns > 0; columns /= 2) {
    for (int rows = blocks / columns; rows > 0; rows /= 2) {
      TileShape tile{blocks / columns / rows, rows, columns, halo_size(shape.y, rows * kBlockSide),
                     halo_size(shape.x, columns * kBlockSide)};
      if (!is_fetchable(shape.y, tile.halo_rows) || !is_fetchable(shape.x, tile.halo_columns))
        continue;
      tile.tiles_down = at::ceil_div(shape.y.out, rows * kBlockSide);
      tile.tiles_across = at::ceil_div(shape.x.out, columns * kBlockSide);
      tile.tiles = at::ceil_div(shape.samples, tile.samples) * tile.tiles_down * tile.tiles_across;
      // Products cost more than halos, but a smaller halo is worth a few percent more of them.
      const auto cost = [&](const TileShape& t) {
        return t.tiles * (2.0 * blocks * kBlockSide * kBlockSide * kRowBytes + t.halo_bytes());
      };
      if (!best || cost(tile) < cost(*best)) best = tile;
    }
  }
  return best;
}

std::optional<Slots> divide_shared_memory(const ConvShape& shape, const ConvPlan& plan,
                                          const TileShape& tile, int shared_bytes) {
  const int64_t room = shared_bytes - kSwizzleBytes - kBookkeepingBytes;
  const int slab_bytes = plan.channels * kRowBytes, halo_bytes = tile.slot_bytes();
  const auto fitting = [](int64_t bytes, int each) -> int {
    return std::min<int64_t>(bytes / each, kMaxSlots);
  };
  if (plan.kernel == ConvKernel::kResident) {
    const int halos = fitting(room - slab_count(shape) * slab_bytes, halo_bytes);
    return halos < 3 ? std::nullopt : std::optional(Slots{halos, int(slab_count(shape))});
  }
  // Each warpgroup has slots of its own, at least two. Few taps use halos up as fast as slabs.
  const int taps = shape.y.taps * shape.x.taps / (phases(shape.y) * phases(shape.x));
  const int halos =
      2 * std::clamp<int64_t>(room / (2 * halo_bytes + taps * slab_bytes), 2, kMaxSlots / 2);
  const int slabs = fitting(room - int64_t{halos} * halo_bytes, slab_bytes);
  return slabs < 3 ? std::nullopt : std::optional(Slots{halos, slabs});
}

int64_t team_size(const ConvShape& shape, const ConvPlan& plan, int64_t tiles,
                  int multiprocessors) {
  // Warpgroups that share streamed slabs need a tile each.
  const int together = plan.kernel == ConvKernel::kStreamed ? 2 : 1;
  return std::clamp<int64_t>(multiprocessors / at::ceil_div(shape.outputs, plan.channels), 1,
                             at::ceil_div<int64_t>(tiles, together));
}

direct::Tile direct::arrange(const ConvShape& shape) {
  const auto tile = [&](int rows, int columns, int halo_columns) {
    return Tile{rows, columns, halo_columns,
                int64_t{shape.samples} * at::ceil_div(shape.y.out, rows) *
                    at::ceil_div(shape.x.out, columns)};
  };
  const Tile column = tile(kPixels / 8, 8, 10);
  const int width = shape.x.out + 2;
  if (kPixels + 2 + 2 * width > kMaxHaloPixels) return column;
  const Tile whole_rows = tile(std::min((kPixels + 2) / width, shape.y.out), width, width);
  return whole_rows.count <= column.count ? whole_rows : column;
}

}  // namespace trt_ops::gpu
