#pragma once

namespace trt_ops::gpu {

// An empty kernel, compiled like all the others. It shows which code a GPU would run.
const void* probe_kernel();

}  // namespace trt_ops::gpu
