#include "kernels/cuda/runtime/api.h"

#include <c10/cuda/CUDAException.h>

namespace trt_ops::gpu {

void check(cudaError_t status) { C10_CUDA_CHECK(status); }

bool is_capturing(cudaStream_t stream) {
  if (stream == nullptr) return false;  // the default stream cannot be captured
  cudaStreamCaptureStatus capture;
  check(cudaStreamIsCapturing(stream, &capture));
  return capture != cudaStreamCaptureStatusNone;
}

void* driver_function(const char* name) {
  void* entry = nullptr;
#if CUDART_VERSION >= 13000
  check(cudaGetDriverEntryPointByVersion(name, &entry, 12000, cudaEnableDefault));
#else  // CUDA 13 dropped this one, and 12.4 lacks the other.
  check(cudaGetDriverEntryPoint(name, &entry, cudaEnableDefault));
#endif
  return entry;
}

}  // namespace trt_ops::gpu
