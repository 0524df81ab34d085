#include "kernels/cuda/conv/tiled.cuh"

namespace trt_ops::gpu {

template void start_tiles<c10::Half>(const TiledConv&, const ConvPlan&, EveryTileSize);

}  // namespace trt_ops::gpu
