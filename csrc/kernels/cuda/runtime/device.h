// The facts about a GPU that plans depend on. This needs no CUDA header.
#pragma once

namespace trt_ops::gpu {

struct Device {
  int index;
  int capability;  // such as 90
  int multiprocessors;
  int shared_bytes;  // the most that one block may ask for
  int l2_bytes;
  // Programmatic dependent launch needs a Hopper or later GPU, and code compiled for one.
  bool overlaps_launches;
};

// Raises, with the command that fixes it, if the library holds no code for this GPU.
const Device& current_device();

}  // namespace trt_ops::gpu
