#include "kernels/cuda/conv/boxes.cuh"
#include "kernels/cuda/conv/geometry.h"
#include "kernels/cuda/runtime/api.h"

namespace trt_ops::gpu {
namespace {

CUtensorMap encode(void* data, Coordinates size, const std::array<int64_t, 3>& strides,
                   Coordinates box, Coordinates steps, CUtensorMapSwizzle swizzle) {
  static const auto call = reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(
      driver_function("cuTensorMapEncodeTiled"));
  cuuint64_t sizes[4], stride_bytes[3];
  cuuint32_t box_sizes[4], box_steps[4];
  for (int d = 0; d < 4; ++d) {
    sizes[d] = size.values[d];
    box_steps[d] = steps.values[d];
    box_sizes[d] = (box.values[d] - 1) * box_steps[d] + 1;
    // A dimension of size 1 comes with stride 0.
    if (d < 3) stride_bytes[d] = std::max<int64_t>(2 * strides[d], 16);
  }
  CUtensorMap map;
  const CUresult status =
      call(&map, CU_TENSOR_MAP_DATA_TYPE_UINT16, 4, data, sizes, stride_bytes, box_sizes, box_steps,
           CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
           CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  TORCH_INTERNAL_ASSERT(status == CUDA_SUCCESS, "cuTensorMapEncodeTiled failed with ", status);
  return map;
}

}  // namespace

CUtensorMap describe_boxes(const Image& image, Coordinates size, BoxSize box) {
  return encode(image.data, size, {image.column, image.row, image.sample},
                {kChunkChannels, box.columns, box.rows, box.samples},
                {1, box.column_step, box.row_step, 1}, CU_TENSOR_MAP_SWIZZLE_128B);
}

CUtensorMap describe_rows(void* data, int columns, int rows, int box_columns, int box_rows) {
  return encode(data, {columns, rows, 1, 1}, {columns, 0, 0}, {box_columns, box_rows, 1, 1},
                {1, 1, 1, 1}, CU_TENSOR_MAP_SWIZZLE_NONE);
}

}  // namespace trt_ops::gpu
