#include "kernels/cuda/conv/direct.cuh"

namespace trt_ops::gpu {

void convolve_direct(const ConvArgs& args, const ConvPlan& plan) {
  using namespace direct;
  const Device& device = current_device();
  const ConvShape& shape = args.shape;
  const Tile tile = arrange(shape);
  const ReadableImage input = readable_input(args), residual = readable_residual(args);
  const auto result_map = [&](const Image& image) {
    return describe_boxes(image, {shape.outputs, shape.x.out, shape.y.out, shape.samples},
                          {tile.columns, tile.rows, 1});
  };
  Parameters p{
      describe_boxes(input.image, {shape.inputs, shape.x.in, shape.y.in, shape.samples},
                     {tile.halo_columns, tile.rows + 2, 1}),
      describe_rows(args.filter.data, 9 * shape.inputs, shape.outputs, kFilterRowValues, kChannels),
      result_map(args.out), args.epilogue.has_residual ? result_map(residual.image) : CUtensorMap{},
      args.epilogue};
  p.splits = plan.channels > kChannels;
  p.inputs = shape.inputs, p.outputs = shape.outputs;
  p.top_padding = shape.y.padding, p.left_padding = shape.x.padding;
  p.halo_columns = tile.halo_columns;
  p.group_bytes = (tile.columns == tile.halo_columns ? 8 : tile.halo_columns) * kRowBytes;
  p.halo_bytes = tile.halo_columns * (tile.rows + 2) * kRowBytes;
  p.stage_bytes = tile.columns * tile.rows * kRowBytes;
  p.whole_filter = FilterSpan(args);
  p.walk = TileWalk(shape, {1, tile.rows, tile.columns}, plan.channels,
                    team_size(shape, plan, tile.count, device.multiprocessors));

  const Launch grid{p.walk.blocks(), kBlockThreads, sizeof(Shared) + kSwizzleBytes};
  if (args.dtype == c10::kHalf) return launch<convolve_3x3<c10::Half>>(device, grid, p);
  launch<convolve_3x3<c10::BFloat16>>(device, grid, p);
}

}  // namespace trt_ops::gpu
