// Memory that lasts for one call of an operator.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>

namespace trt_ops::gpu {

// From PyTorch's caching allocator, ordered on the current stream.
using Scratch = std::shared_ptr<char>;
Scratch allocate_scratch(size_t bytes);

// Hands `fill` pinned memory for its kernels to write, and waits for the current stream.
Scratch read_back(size_t bytes, const std::function<void(char*)>& fill);

}  // namespace trt_ops::gpu
