#include "kernels/cuda/runtime.h"

#include <ATen/core/CachingHostAllocator.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAFunctions.h>
#include <c10/cuda/CUDAStream.h>
#include <c10/util/CallOnce.h>
#include <c10/util/env.h>
#include <cuda.h>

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

bool is_capturing(cudaStream_t stream) {
  if (stream == nullptr) return false;  // the default stream cannot be captured
  cudaStreamCaptureStatus capture;
  check(cudaStreamIsCapturing(stream, &capture));
  return capture != cudaStreamCaptureStatusNone;
}

cudaFunction_t load(const void* symbol, const Device& device, const Launch& shape) {
  // The limit on shared memory belongs to the kernel, not to a launch, so it is raised once and all
  // the way: threads that launch concurrently must not lower it under each other.
  if (shape.shared_bytes > 0) {
    cudaFuncAttributes attributes;
    check(cudaFuncGetAttributes(&attributes, symbol));
    check(cudaFuncSetAttribute(symbol, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               device.shared_bytes - attributes.sharedSizeBytes));
  }
  cudaFunction_t function;
  check(cudaGetFuncBySymbol(&function, symbol));
  return function;
}

// 0.3 us quicker than the runtime, which looks the function up each time.
bool launch_in_driver(cudaFunction_t function, const Launch& shape, cudaStream_t stream,
                      unsigned overlaps, void** arguments) {
  static const auto launch =
      reinterpret_cast<decltype(&cuLaunchKernelEx)>(driver_function("cuLaunchKernelEx"));
  CUlaunchAttribute overlap{CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
  overlap.value.programmaticStreamSerializationAllowed = 1;
  const dim3 &grid = shape.grid, &block = shape.block;
  const CUlaunchConfig config{grid.x,
                              grid.y,
                              grid.z,
                              block.x,
                              block.y,
                              block.z,
                              static_cast<unsigned>(shape.shared_bytes),
                              stream,
                              &overlap,
                              overlaps};
  return launch(&config, function, arguments, nullptr) == CUDA_SUCCESS;
}

Scratch owning(c10::DataPtr memory) {
  const auto owner = std::make_shared<c10::DataPtr>(std::move(memory));
  return {owner, static_cast<char*>(owner->get())};
}

}  // namespace

const Device& current_device() {
  static std::array<c10::once_flag, C10_COMPILE_TIME_MAX_GPUS> described;
  static std::array<Device, C10_COMPILE_TIME_MAX_GPUS> devices;
  const int index = c10::cuda::current_device();
  c10::call_once(described.at(index), [&] { devices[index] = describe(index); });
  return devices[index];
}

void Kernel::enqueue(const void* symbol, const Device& device, const Launch& shape,
                     void** arguments) {
  cudaFunction_t function = loaded_[device.index];
  if (function == nullptr) loaded_[device.index] = function = load(symbol, device, shape);

  // A dependent launch is 0.5 us cheaper for the host. In a graph, where the host does not count,
  // it pays between our own kernels and costs 0.2 us between two of PyTorch's.
  const cudaStream_t stream = c10::cuda::getCurrentCUDAStream(device.index);
  const unsigned overlaps = device.overlaps_launches && (shape.chained || !is_capturing(stream));
  if (launch_in_driver(function, shape, stream, overlaps, arguments)) return;

  // The driver refuses a thread that has no context yet. The runtime gives it one, and reports any
  // other failure in the terms that PyTorch explains.
  const cudaLaunchConfig_t config{shape.grid, shape.block, shape.shared_bytes, stream};
  check(cudaLaunchKernelExC(&config, symbol, arguments));
}

void check(cudaError_t status) { C10_CUDA_CHECK(status); }

void* driver_function(const char* name) {
  void* entry = nullptr;
#if CUDART_VERSION >= 13000
  check(cudaGetDriverEntryPointByVersion(name, &entry, 12000, cudaEnableDefault));
#else  // CUDA 13 dropped this one, and 12.4 lacks the other.
  check(cudaGetDriverEntryPoint(name, &entry, cudaEnableDefault));
#endif
  return entry;
}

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
