// Readies the input and the filter for the tiled kernel, and works out its parameters.
#include "kernels/cuda/conv/tiled.cuh"

namespace trt_ops::gpu {
namespace {

constexpr int kPackingThreads = 256, kPiecesPerThread = 2;

__global__ void __launch_bounds__(kPackingThreads)
    pack_slabs(const __grid_constant__ SlabPacker packer, char* slabs, uint64_t tile_bytes) {
  release_next_kernel();
  await_previous_kernel();
  packer.pack<kPiecesPerThread>(blockIdx.y, blockIdx.x * kPackingThreads + threadIdx.x,
                                gridDim.x * kPackingThreads, slabs + blockIdx.y * tile_bytes);
}

CUtensorMap describe_halos(const Image& in, const ConvShape& shape, const TileShape& tile) {
  static const auto encode = reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(
      driver_function("cuTensorMapEncodeTiled"));
  const auto as = [](auto... values) { return std::array{static_cast<cuuint64_t>(values)...}; };
  const auto as_narrow = [](auto... values) {
    return std::array{static_cast<cuuint32_t>(values)...};
  };
  // A dimension of size 1 comes with stride 0.
  const auto bytes = [](int64_t stride) { return std::max<int64_t>(2 * stride, kVectorBytes); };
  const auto sizes = as(shape.inputs, shape.x.in, shape.y.in, shape.samples);
  const auto strides = as(bytes(in.column), bytes(in.row), bytes(in.sample));
  const auto box = as_narrow(kChunkChannels, (tile.halo_columns - 1) * shape.x.stride + 1,
                             (tile.halo_rows - 1) * shape.y.stride + 1, tile.samples);
  const auto steps = as_narrow(1, shape.x.stride, shape.y.stride, 1);
  CUtensorMap map;
  const CUresult status =
      encode(&map, CU_TENSOR_MAP_DATA_TYPE_UINT16, 4, in.data, sizes.data(), strides.data(),
             box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
             CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  TORCH_INTERNAL_ASSERT(status == CUDA_SUCCESS, "cuTensorMapEncodeTiled failed with ", status);
  return map;
}

// The input as the copy engine can read it: itself if possible.
PaddedInput readable_input(const ConvArgs& args) {
  const ConvShape& shape = args.shape;
  if (const int channels = folded_channels(shape)) {
    const int64_t columns = int64_t{shape.x.out - 1} * shape.x.stride + shape.x.taps;
    PaddedInput folded = pad_input(args, channels, shape.x.padding, columns);
    folded.image.column *= shape.x.stride;  // so that neighbouring pixels overlap
    return folded;
  }
  const auto steps = [](int64_t size, int64_t stride) { return size == 1 || stride > 0; };
  const Image& in = args.in;
  const bool expanded = !steps(shape.samples, in.sample) || !steps(shape.y.in, in.row) ||
                        !steps(shape.x.in, in.column);
  if (in.has_channel_vectors() && !expanded) return {nullptr, args.in};
  return pad_input(args, at::round_up(shape.inputs, kVectorChannels), 0, shape.x.in);
}

bool pixels_adjoin(const Image& image, const ConvShape& shape) {
  return shape.x.out > 1 && (shape.y.out == 1 || image.row == shape.x.out * image.column) &&
         (shape.samples == 1 || image.sample == int64_t{shape.y.out} * shape.x.out * image.column);
}

void place_blocks(TiledConv& p, const TileShape& tile) {
  p.tile_size = {tile.samples, tile.rows * kBlockSide, tile.columns * kBlockSide};
  for (int block = 0; block < tile.samples * tile.rows * tile.columns; ++block) {
    const Pixel at{block / tile.columns / tile.rows, block / tile.columns % tile.rows * kBlockSide,
                   block % tile.columns * kBlockSide};
    p.block_corner[block] = at;
    const int pixels = (at.sample * tile.halo_rows + at.y) * tile.halo_columns + at.x;
    p.block_in_halo[block] = pixels * kRowBytes / 16;
    for (int row = 0; row < 2; ++row) {
      p.out_offset[2 * block + row] = p.out.image.offset(at.sample, 0, at.y + row, at.x);
      p.residual_offset[2 * block + row] = p.residual.image.offset(at.sample, 0, at.y + row, at.x);
    }
  }
}

}  // namespace

void convolve_tiled(const ConvArgs& args, const ConvPlan& plan) {
  const Device& device = current_device();
  const PaddedInput input = readable_input(args);
  Image in = input.image, out = args.out, residual = args.residual;
  const ConvShape shape =
      as_tiled(args.shape, pixels_adjoin(in, args.shape) && pixels_adjoin(out, args.shape) &&
                               pixels_adjoin(residual, args.shape));
  if (shape.x.out != args.shape.x.out || shape.samples != args.shape.samples) {
    for (Image* image : {&in, &out, &residual}) image->row = kBlockSide * image->column;
  }
  // A 1 x 1 filter's halo is as large in any arrangement, so the plan fits either view of its
  // pixels.
  const TileShape tile = arrange_tile(shape, plan.blocks).value();

  TiledConv p{describe_halos(in, shape, tile), shape,
              {args, shape, plan.channels},    {out, shape.outputs},
              {residual, shape.outputs},       args.epilogue};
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
  p.channel_tiles = at::ceil_div(shape.outputs, plan.channels);
  p.team = team_size(shape, plan, tile, device.multiprocessors);
  p.tiles = tile.tiles;
  p.by_tiles_down = Divider<uint32_t>(p.tiles_down = tile.tiles_down);
  p.by_tiles_across = Divider<uint32_t>(p.tiles_across = tile.tiles_across);
  // Each layer starts where the one before it ended, on the pixels that are still in L2.
  thread_local bool backward = false;
  p.backward = backward = !backward;
  if (getenv("FORWARD")) p.backward = false;  // TRIAL
  place_blocks(p, tile);

  Scratch slabs;
  if (plan.kernel == ConvKernel::kStreamed) {
    const uint64_t tile_bytes = uint64_t{p.slab_count} * plan.channels * kRowBytes;
    slabs = allocate_scratch(p.channel_tiles * tile_bytes);
    p.streamed_slabs = slabs.get();
    const dim3 grid(at::ceil_div<uint32_t>(p.packer.pieces(), kPiecesPerThread * kPackingThreads),
                    p.channel_tiles);
    launch<pack_slabs>(device, {grid, kPackingThreads}, p.packer, slabs.get(), tile_bytes);
  }
  if (args.dtype == c10::kHalf) return start_tiles<c10::Half>(p, plan, EveryTileSize{});
  start_tiles<c10::BFloat16>(p, plan, EveryTileSize{});
}

}  // namespace trt_ops::gpu
