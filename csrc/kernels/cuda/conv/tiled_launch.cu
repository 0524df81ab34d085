// Readies the input and the filter for the tiled kernel, and works out its parameters.
#include "kernels/cuda/conv/tiled.cuh"

namespace trt_ops::gpu {
namespace {

constexpr int kPackingThreads = 128, kPiecesPerThread = 2;

__global__ void __launch_bounds__(kPackingThreads)
    pack_slabs(const __grid_constant__ SlabPacker packer, const FilterSpan filter, char* slabs,
               uint64_t tile_bytes) {
  filter.prefetch(blockIdx.y * gridDim.x + blockIdx.x, gridDim.x * gridDim.y, kPackingThreads);
  release_next_kernel();
  await_previous_kernel();
  packer.pack<kPiecesPerThread>(blockIdx.y, blockIdx.x * kPackingThreads + threadIdx.x,
                                gridDim.x * kPackingThreads, slabs + blockIdx.y * tile_bytes);
}

bool pixels_adjoin(const Image& image, const ConvShape& shape) {
  return shape.x.out > 1 && (shape.y.out == 1 || image.row == shape.x.out * image.column) &&
         (shape.samples == 1 || image.sample == int64_t{shape.y.out} * shape.x.out * image.column);
}

void place_blocks(TiledConv& p, const TileShape& tile) {
  for (int block = 0; block < tile.samples * tile.rows * tile.columns; ++block) {
    const Pixel at{block / tile.columns / tile.rows, block / tile.columns % tile.rows * kBlockSide,
                   block % tile.columns * kBlockSide};
    p.block_corner[block] = at;
    const int pixels = (at.sample * tile.halo_rows + at.y) * tile.halo_columns + at.x;
    p.block_in_halo[block] = pixels * kRowBytes / 16;
    for (int row = 0; row < 2; ++row) {
      p.out_offset[2 * block + row] = p.out.offset(at.sample, 0, at.y + row, at.x);
      p.residual_offset[2 * block + row] = p.residual.offset(at.sample, 0, at.y + row, at.x);
    }
  }
}

}  // namespace

void convolve_tiled(const ConvArgs& args, const ConvPlan& plan) {
  const Device& device = current_device();
  const ReadableImage input = readable_input(args), added = readable_residual(args);
  Image in = input.image, out = args.out, residual = added.image;
  const ConvShape shape =
      as_tiled(args.shape, pixels_adjoin(in, args.shape) && pixels_adjoin(out, args.shape) &&
                               pixels_adjoin(residual, args.shape));
  if (shape.x.out != args.shape.x.out || shape.samples != args.shape.samples) {
    for (Image* image : {&in, &out, &residual}) image->row = kBlockSide * image->column;
  }
  // A 1 x 1 filter's halo is as large in any arrangement, so the plan fits either view of its
  // pixels.
  const TileShape tile = arrange_tile(shape, plan.blocks).value();

  TiledConv p{describe_boxes(in, {shape.inputs, shape.x.in, shape.y.in, shape.samples},
                             {tile.halo_columns, tile.halo_rows, tile.samples, shape.x.stride,
                              shape.y.stride}),
              shape,
              {args, shape, plan.channels},
              out,
              residual,
              args.epilogue};
  p.slots = divide_shared_memory(shape, plan, tile, device.shared_bytes).value();
  p.slab_count = slab_count(shape);
  const auto taps_after_last = [](const Axis& axis) {
    return (axis.taps - phases(axis)) % axis.stride;
  };
  p.last_slab =
      p.slab_count - 1 - taps_after_last(shape.y) * shape.x.taps - taps_after_last(shape.x);
  p.halo_bytes = tile.halo_bytes();
  p.halo_slot_bytes = tile.slot_bytes();
  p.halo_columns = tile.halo_columns;
  p.walk = TileWalk(shape, {tile.samples, tile.rows * kBlockSide, tile.columns * kBlockSide},
                    plan.channels, team_size(shape, plan, tile.tiles, device.multiprocessors));
  if (plan.kernel == ConvKernel::kResident) p.filter = FilterSpan(args);
  place_blocks(p, tile);

  Scratch slabs;
  if (plan.kernel == ConvKernel::kStreamed) {
    const uint64_t tile_bytes = uint64_t{p.slab_count} * plan.channels * kRowBytes;
    slabs = allocate_scratch(p.walk.channel_tiles() * tile_bytes);
    p.streamed_slabs = slabs.get();
    const dim3 grid(at::ceil_div<uint32_t>(p.packer.pieces(), kPiecesPerThread * kPackingThreads),
                    p.walk.channel_tiles());
    launch<pack_slabs>(device, Launch::spread(device, grid, kPackingThreads), p.packer,
                       FilterSpan(args), slabs.get(), tile_bytes);
  }
  if (args.dtype == c10::kHalf) return start_tiles<c10::Half>(p, plan, EveryTileSize{});
  start_tiles<c10::BFloat16>(p, plan, EveryTileSize{});
}

}  // namespace trt_ops::gpu
