// Calls into CUDA's runtime and driver, without PyTorch's headers.
#pragma once

#include <cuda_runtime_api.h>

namespace trt_ops::gpu {

// Raises PyTorch's error for a failure.
void check(cudaError_t status);

bool is_capturing(cudaStream_t stream);

// Fetched at run time, so that the library loads on a machine without a driver.
void* driver_function(const char* name);

}  // namespace trt_ops::gpu
