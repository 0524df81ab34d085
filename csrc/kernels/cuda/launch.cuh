#pragma once

#include <cuda/std/type_traits>

#include "kernels/cuda/runtime/launch.h"

namespace trt_ops::gpu {

// Lets the next kernel start now, rather than as this one's last blocks end.
__device__ inline void release_next_kernel() {
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
#endif
}

// On Hopper a kernel may start before the previous one in its stream has quite finished. So every
// thread calls this before it touches what that may use, and no kernel takes `__restrict__`
// pointers, whose loads the compiler may move above it.
__device__ inline void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
#endif
}

// CUDA copies parameters as bytes, so each argument first takes its parameter's type.
template <class... Parameters>
void launch_converted(void (*function)(Parameters...), Kernel& kernel, const Device& device,
                      const Launch& shape, const cuda::std::type_identity_t<Parameters>&... args) {
  const void* addresses[] = {&args...};
  kernel.enqueue(reinterpret_cast<const void*>(function), device, shape,
                 const_cast<void**>(addresses));
}

template <auto Function, class... Args>
void launch(const Device& device, const Launch& shape, const Args&... args) {
  static Kernel kernel;
  launch_converted(Function, kernel, device, shape, args...);
}

}  // namespace trt_ops::gpu
