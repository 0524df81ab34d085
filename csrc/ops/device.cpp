#include "ops/device.h"

#include <ATen/EmptyTensor.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>

#include "kernels/cpu/huge_pages.h"
#include "rebuild.h"

#ifdef TRT_OPS_WITH_CUDA
#include <c10/cuda/CUDACachingAllocator.h>
#endif

namespace trt_ops {
namespace {

using at::Tensor;

constexpr c10::DispatchKeySet kCudaKeys(c10::DispatchKey::CUDA);

Tensor with_huge_pages(Tensor result) {
  cpu::advise_huge_pages(result.const_data_ptr(), result.nbytes());
  return result;
}

}  // namespace

// ATen's allocators are called directly, which saves a second trip through the dispatcher.
Tensor allocate(const Tensor& like, c10::SymIntArrayRef sizes, at::ScalarType dtype,
                at::MemoryFormat format) {
  if (like.is_cpu())
    return with_huge_pages(
        at::detail::empty_cpu(C10_AS_INTARRAYREF_SLOW(sizes), dtype, /*pin_memory=*/false, format));
#ifdef TRT_OPS_WITH_CUDA
  if (like.is_cuda()) {
    const auto guard = on_gpu(like.device());
    return at::detail::empty_generic(C10_AS_INTARRAYREF_SLOW(sizes),
                                     c10::cuda::CUDACachingAllocator::get(), kCudaKeys, dtype,
                                     format);
  }
#endif
  return at::empty_symint(sizes, like.options().dtype(dtype), format);
}

Tensor allocate_like(const Tensor& like, at::ScalarType dtype) {
  if (!like.is_meta() && like.is_non_overlapping_and_dense()) {
    if (like.is_cpu()) {
      return with_huge_pages(at::detail::empty_strided_cpu(like.sizes(), like.strides(), dtype));
    }
#ifdef TRT_OPS_WITH_CUDA
    const auto guard = on_gpu(like.device());
    return at::detail::empty_strided_generic(
        like.sizes(), like.strides(), c10::cuda::CUDACachingAllocator::get(), kCudaKeys, dtype);
#endif
  }
  Tensor result = at::empty_like(like, like.options().dtype(dtype));
  return like.is_cpu() ? with_huge_pages(std::move(result)) : result;
}

#ifndef TRT_OPS_WITH_CUDA
void refuse_gpu(c10::Device device) {
  // A ROCm torch also calls its GPUs "cuda".
  TORCH_CHECK(!at::detail::getCUDAHooks().hasROCM(), "torch_trt_ops got a tensor on ", device,
              " but has no kernels for AMD GPUs. Move the tensor to the CPU.");
  TORCH_CHECK(false, "torch_trt_ops got a tensor on ", device,
              " but was built for the CPU only. Unset CUDA_HOME if it is /nonexistent, and rebuild "
              "it on this machine, in its source folder, with: ",
              kRebuildCommand);
}
#endif

void gather_into(const Tensor& out, const Tensor& x, int64_t offset, const Dims& dims) {
  const size_t bytes = x.element_size();
  run_kernel(x.device(),
             GatherArgs{mutable_bytes_of(out), bytes_of(x) + offset * bytes, dims, bytes});
}

}  // namespace trt_ops
