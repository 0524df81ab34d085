// Allocates results and runs kernels on whichever device holds the input.
#pragma once

#include <ATen/core/Tensor.h>

#include "kernels/kernels.h"

#ifdef TRT_OPS_WITH_CUDA
#include <c10/cuda/CUDAGuard.h>
#endif

namespace trt_ops {

// On the device of `like`.
at::Tensor allocate(const at::Tensor& like, c10::SymIntArrayRef sizes, at::ScalarType dtype,
                    at::MemoryFormat format = at::MemoryFormat::Contiguous);

// In the memory format of `like`.
at::Tensor allocate_like(const at::Tensor& like, at::ScalarType dtype);

inline bool has_values(const at::Tensor& tensor) { return !tensor.is_meta() && tensor.numel() > 0; }

inline const char* bytes_of(const at::Tensor& tensor) {
  return static_cast<const char*>(tensor.const_data_ptr());
}

inline char* mutable_bytes_of(const at::Tensor& tensor) {
  return static_cast<char*>(tensor.mutable_data_ptr());
}

#ifdef TRT_OPS_WITH_CUDA
// Makes a GPU current. Even with nothing to change, a CUDAGuard asks the driver about its context.
inline c10::cuda::OptionalCUDAGuard on_gpu(c10::Device device) {
  if (device.index() != c10::cuda::current_device()) return c10::cuda::OptionalCUDAGuard(device);
  // PyTorch puts off a switch to a GPU that has no context yet, and already calls that one current.
  c10::cuda::SetTargetDevice();
  return c10::cuda::OptionalCUDAGuard();
}
#else
// Says why this build has no kernels for a GPU, and how to get them.
[[noreturn]] void refuse_gpu(c10::Device device);
#endif

template <class Args>
auto run_kernel(c10::Device device, const Args& args) {
  if (device.is_cpu()) return cpu::run(args);
#ifdef TRT_OPS_WITH_CUDA
  const auto guard = on_gpu(device);
  return gpu::run(args);
#else
  refuse_gpu(device);
#endif
}

// Fills contiguous `out` from the view `dims` that starts `offset` elements into x.
void gather_into(const at::Tensor& out, const at::Tensor& x, int64_t offset, const Dims& dims);

}  // namespace trt_ops
