#include "kernels/cuda/runtime/device.h"

#include <c10/cuda/CUDAFunctions.h>
#include <c10/util/CallOnce.h>
#include <c10/util/env.h>

#include <array>

#include "kernels/cuda/runtime/api.h"
#include "kernels/cuda/runtime/probe.h"
#include "rebuild.h"

namespace trt_ops::gpu {
namespace {

Device describe(int index) {
  const auto attribute = [&](cudaDeviceAttr name) {
    int value = 0;
    check(cudaDeviceGetAttribute(&value, name, index));
    return value;
  };
  const int major = attribute(cudaDevAttrComputeCapabilityMajor);
  const int minor = attribute(cudaDevAttrComputeCapabilityMinor);
  cudaFuncAttributes probe{};
  const cudaError_t status = cudaFuncGetAttributes(&probe, probe_kernel());
  if (status == cudaErrorNoKernelImageForDevice || status == cudaErrorInvalidDeviceFunction ||
      status == cudaErrorUnsupportedPtxVersion) {
    cudaGetLastError();
    const std::string gpu =
        c10::str("GPU ", index, " (compute capability ", major, ".", minor, ")");
    TORCH_CHECK(10 * major + minor >= 75,
                "torch_trt_ops needs compute capability 7.5 or later, and got a tensor on ", gpu);
    TORCH_CHECK(false, "torch_trt_ops was built without code for ", gpu,
                ". Rebuild it on this machine, in its source folder, with: "
                "TORCH_CUDA_ARCH_LIST=native ",
                kRebuildCommand);
  }
  check(status);
  int driver = 0;
  check(cudaDriverGetVersion(&driver));
  constexpr int kCapturesDependentLaunches = 12030;
  // Code built for Turing keeps to Turing's limit, so that a newer GPU can test those paths.
  constexpr int kTuringSharedBytes = 64 << 10;
  const int shared_bytes = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  return {index,
          10 * major + minor,
          attribute(cudaDevAttrMultiProcessorCount),
          probe.ptxVersion < 80 ? std::min(shared_bytes, kTuringSharedBytes) : shared_bytes,
          attribute(cudaDevAttrL2CacheSize),
          probe.ptxVersion >= 90 && driver >= kCapturesDependentLaunches &&
              c10::utils::check_env("TORCH_TRT_OPS_DEPENDENT_LAUNCH").value_or(true)};
}

}  // namespace

const Device& current_device() {
  static std::array<c10::once_flag, C10_COMPILE_TIME_MAX_GPUS> described;
  static std::array<Device, C10_COMPILE_TIME_MAX_GPUS> devices;
  const int index = c10::cuda::current_device();
  c10::call_once(described.at(index), [&] { devices[index] = describe(index); });
  return devices[index];
}

}  // namespace trt_ops::gpu
