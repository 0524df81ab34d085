#include "kernels/cuda/runtime/scratch.h"

#include <ATen/core/CachingHostAllocator.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAFunctions.h>
#include <c10/cuda/CUDAStream.h>

#include "kernels/cuda/runtime/api.h"

namespace trt_ops::gpu {
namespace {

Scratch owning(c10::DataPtr memory) {
  const auto owner = std::make_shared<c10::DataPtr>(std::move(memory));
  return {owner, static_cast<char*>(owner->get())};
}

}  // namespace

Scratch allocate_scratch(size_t bytes) {
  return owning(c10::cuda::CUDACachingAllocator::get()->allocate(bytes));
}

Scratch read_back(size_t bytes, const std::function<void(char*)>& fill) {
  const cudaStream_t stream = c10::cuda::getCurrentCUDAStream();
  TORCH_CHECK(!is_capturing(stream),
              "bincount: size=None reads the largest id back to the host, which a CUDA graph "
              "cannot capture; give a size");
  const Scratch pinned = owning(at::getHostAllocator(at::kCUDA)->allocate(bytes));
  fill(pinned.get());
  // First in silence: PyTorch's sync debug mode may throw, and must not free memory still in use.
  check(cudaStreamSynchronize(stream));
  if (c10::cuda::warning_state().get_sync_debug_mode() != c10::cuda::SyncDebugMode::L_DISABLED) {
    c10::cuda::warn_or_error_on_sync();
  }
  return pinned;
}

}  // namespace trt_ops::gpu
