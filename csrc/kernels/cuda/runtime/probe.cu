#include "kernels/cuda/runtime/probe.h"

namespace trt_ops::gpu {
namespace {

__global__ void probe() {}

}  // namespace

const void* probe_kernel() { return reinterpret_cast<const void*>(probe); }

}  // namespace trt_ops::gpu
