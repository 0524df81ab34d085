#include "kernels/cuda/runtime/launch.h"

#include <ATen/ceil_div.h>
#include <c10/cuda/CUDAStream.h>
#include <cuda.h>

#include "kernels/cuda/runtime/api.h"

namespace trt_ops::gpu {
namespace {

cudaFunction_t load(const void* symbol, const Device& device, const Launch& shape) {
  // The limit on shared memory belongs to the kernel, not to a launch, so it is raised once and all
  // the way: threads that launch concurrently must not lower it under each other.
  if (shape.shared_bytes > 0) {
    cudaFuncAttributes attributes;
    check(cudaFuncGetAttributes(&attributes, symbol));
    check(cudaFuncSetAttribute(symbol, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               device.shared_bytes - attributes.sharedSizeBytes));
  }
  cudaFunction_t function;
  check(cudaGetFuncBySymbol(&function, symbol));
  return function;
}

// 0.3 us quicker than the runtime, which looks the function up each time.
bool launch_in_driver(cudaFunction_t function, const Launch& shape, cudaStream_t stream,
                      unsigned overlaps, void** arguments) {
  static const auto launch =
      reinterpret_cast<decltype(&cuLaunchKernelEx)>(driver_function("cuLaunchKernelEx"));
  CUlaunchAttribute overlap{CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
  overlap.value.programmaticStreamSerializationAllowed = 1;
  const dim3 &grid = shape.grid, &block = shape.block;
  const CUlaunchConfig config{grid.x,
                              grid.y,
                              grid.z,
                              block.x,
                              block.y,
                              block.z,
                              static_cast<unsigned>(shape.shared_bytes),
                              stream,
                              &overlap,
                              overlaps};
  return launch(&config, function, arguments, nullptr) == CUDA_SUCCESS;
}

}  // namespace

Launch Launch::spread(const Device& device, dim3 grid, dim3 block) {
  constexpr int64_t kReservedBytes = 1024, kUnitBytes = 128;  // of each block's shared memory
  constexpr int64_t kMaxResidentBlocks = 32;
  const int64_t share = std::min(
      at::ceil_div<int64_t>(int64_t{grid.x} * grid.y, device.multiprocessors), kMaxResidentBlocks);
  const int64_t bytes = (device.shared_bytes + kReservedBytes) / share / kUnitBytes * kUnitBytes;
  return {grid, block, static_cast<size_t>(bytes - kReservedBytes)};
}

void Kernel::enqueue(const void* symbol, const Device& device, const Launch& shape,
                     void** arguments) {
  cudaFunction_t function = loaded_[device.index];
  if (function == nullptr) loaded_[device.index] = function = load(symbol, device, shape);

  // A dependent launch is 0.5 us cheaper for the host. In a graph, where the host does not count,
  // it pays between our own kernels and costs 0.2 us between two of PyTorch's.
  const cudaStream_t stream = c10::cuda::getCurrentCUDAStream(device.index);
  const unsigned overlaps = device.overlaps_launches && (shape.chained || !is_capturing(stream));
  if (launch_in_driver(function, shape, stream, overlaps, arguments)) return;

  // The driver refuses a thread that has no context yet. The runtime gives it one, and reports any
  // other failure in the terms that PyTorch explains.
  const cudaLaunchConfig_t config{shape.grid, shape.block, shape.shared_bytes, stream};
  check(cudaLaunchKernelExC(&config, symbol, arguments));
}

}  // namespace trt_ops::gpu
