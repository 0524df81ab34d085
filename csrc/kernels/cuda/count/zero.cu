#include <ATen/ceil_div.h>

#include "kernels/cuda/count/launchers.cuh"
#include "kernels/cuda/count/zeroing.cuh"
#include "kernels/cuda/launch.cuh"

namespace trt_ops::gpu {
namespace {

constexpr int kThreads = 256;
constexpr uint64_t kBlockBytes = 4 * kThreads * kVectorBytes;

__global__ void __launch_bounds__(kThreads) zero_bytes(char* data, uint64_t bytes, bool meanwhile) {
  if (!meanwhile) {
    await_previous_kernel();
    __threadfence();  // passes on what that kernel wrote, to one that has yet to await this
  }
  release_next_kernel();
  zero_span(data + blockIdx.x * kBlockBytes, min(bytes - blockIdx.x * kBlockBytes, kBlockBytes));
  // Whoever awaits this kernel has then awaited the previous one too.
  if (meanwhile && blockIdx.x == gridDim.x - 1) await_previous_kernel();
}

void start(const Device& device, void* data, uint64_t bytes, bool meanwhile) {
  const unsigned blocks = at::ceil_div(bytes, kBlockBytes);
  launch<zero_bytes>(device, {blocks, kThreads}, static_cast<char*>(data), bytes, meanwhile);
}

}  // namespace

void zero(const Device& device, void* data, uint64_t bytes) { start(device, data, bytes, false); }

void zero_meanwhile(const Device& device, void* data, uint64_t bytes) {
  start(device, data, bytes, true);
}

}  // namespace trt_ops::gpu
