#include "kernels/cuda/count/launchers.cuh"
#include "kernels/cuda/count/zeroing.cuh"
#include "kernels/cuda/launch.cuh"

namespace trt_ops::gpu {
namespace {

constexpr int kThreads = 256;
constexpr uint64_t kBlockBytes = 4 * kThreads * kVectorBytes;

C10_HOST_DEVICE uint32_t blocks_for(Bytes bytes) {
  return (bytes.count + kBlockBytes - 1) / kBlockBytes;
}

__global__ void __launch_bounds__(kThreads) zero_bytes(const Bytes first, const Bytes second) {
  const bool in_first = blockIdx.x < blocks_for(first);
  const Bytes bytes = in_first ? first : second;
  const uint64_t begin = (blockIdx.x - (in_first ? 0 : blocks_for(first))) * kBlockBytes;
  await_previous_kernel();
  __threadfence();  // passes on what that kernel wrote, to one that has yet to await this
  release_next_kernel();
  zero_span(static_cast<char*>(bytes.data) + begin, min(bytes.count - begin, kBlockBytes));
}

}  // namespace

void zero(const Device& device, Bytes first, Bytes second) {
  launch<zero_bytes>(device, {blocks_for(first) + blocks_for(second), kThreads}, first, second);
}

}  // namespace trt_ops::gpu
