// What kernels need from PyTorch's CUDA runtime, without its headers.
#pragma once

#include <c10/cuda/CUDAMacros.h>
#include <cuda_runtime_api.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>

namespace trt_ops::gpu {

struct Device {
  int index;
  int capability;  // such as 90
  int multiprocessors;
  int shared_bytes;  // the most that one block may ask for
  int l2_bytes;
  // Programmatic dependent launch needs a Hopper or later GPU, and code compiled for one.
  bool overlaps_launches;
};

// Raises, with the command that fixes it, if the library holds no code for this GPU.
const Device& current_device();

struct Launch {
  dim3 grid, block;
  size_t shared_bytes = 0;
  bool chained = true;  // one of several kernels that an operator launches in a row

  static Launch alone(dim3 grid, dim3 block) { return {grid, block, 0, false}; }
};

// Launches one __global__ function, on the current stream.
class Kernel {
 public:
  void enqueue(const void* symbol, const Device& device, const Launch& shape, void** arguments);

 private:
  std::atomic<cudaFunction_t> loaded_[C10_COMPILE_TIME_MAX_GPUS]{};
};

void check(cudaError_t status);

// Fetched at run time, so that the library loads on a machine without a driver.
void* driver_function(const char* name);

// From PyTorch's caching allocator, ordered on the current stream.
using Scratch = std::shared_ptr<char>;
Scratch allocate_scratch(size_t bytes);

// Hands `fill` pinned memory for its kernels to write, and waits for the current stream.
Scratch read_back(size_t bytes, const std::function<void(char*)>& fill);

// An empty kernel, compiled like all the others.
const void* probe_kernel();

}  // namespace trt_ops::gpu
