// The host's side of a launch. Kernels start through `launch` in ../launch.cuh.
#pragma once

#include <c10/cuda/CUDAMacros.h>
#include <cuda_runtime_api.h>

#include <atomic>

#include "kernels/cuda/runtime/device.h"

namespace trt_ops::gpu {

struct Launch {
  dim3 grid, block;
  size_t shared_bytes = 0;
  bool chained = true;  // one of several kernels that an operator launches in a row

  static Launch alone(dim3 grid, dim3 block) { return {grid, block, 0, false}; }

  // An early start piles a small grid onto the few SMs that the previous kernel leaves first. These
  // blocks claim so much shared memory that an SM takes only its share of them.
  static Launch spread(const Device& device, dim3 grid, dim3 block);
};

// Launches one __global__ function, on the current stream.
class Kernel {
 public:
  void enqueue(const void* symbol, const Device& device, const Launch& shape, void** arguments);

 private:
  std::atomic<cudaFunction_t> loaded_[C10_COMPILE_TIME_MAX_GPUS]{};
};

}  // namespace trt_ops::gpu
