#pragma once

#include <c10/core/CPUAllocator.h>

#include "kernels/cpu/huge_pages.h"

namespace trt_ops::cpu {

// Uninitialised memory from PyTorch's allocator.
template <class T>
class Scratch {
 public:
  Scratch() = default;

  explicit Scratch(int64_t count) : memory_(c10::GetCPUAllocator()->allocate(count * sizeof(T))) {
    advise_huge_pages(memory_.get(), count * sizeof(T));
  }

  T* data() const { return static_cast<T*>(memory_.get()); }

 private:
  c10::DataPtr memory_;
};

}  // namespace trt_ops::cpu
