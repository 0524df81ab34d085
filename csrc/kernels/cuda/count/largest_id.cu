#include <ATen/ceil_div.h>

#include <cub/block/block_reduce.cuh>

#include "kernels/cuda/count/adjacent.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/runtime/scratch.h"
#include "kernels/kernels.h"

namespace trt_ops::gpu {
namespace {

constexpr int kThreads = 512;

// Each block writes its own maximum straight to the host, which saves a zeroing and a copy. `Id`
// is unsigned. Adjacent ids come as one row.
template <class Id>
__global__ void __launch_bounds__(kThreads)
    find_largest(const PerItem values, int64_t rows, int64_t length, Divider<uint64_t> by_length,
                 Id* largest) {
  using Reduce = cub::BlockReduce<Id, kThreads>;

  __shared__ typename Reduce::TempStorage reduce;
  const Id* const ids = reinterpret_cast<const Id*>(values.data);
  const int64_t thread = blockIdx.x * kThreads + threadIdx.x, threads = gridDim.x * kThreads;
  const auto larger = [](Id a, Id b) { return std::max(a, b); };
  Id top = 0;
  await_previous_kernel();
  if (rows == 1 && values.stride == 1) {
    visit_adjacent(length, thread, threads, [&](Id id) { top = larger(top, id); }, ids);
  } else {
#pragma unroll kAdjacentLoads
    for (int64_t i = thread; i < rows * length; i += threads) {
      const int64_t row = by_length.divide(i);
      top = larger(top, ids[row * values.row_stride + (i - row * length) * values.stride]);
    }
  }
  top = Reduce(reduce).Reduce(top, larger);
  if (threadIdx.x == 0) largest[blockIdx.x] = top;
}

}  // namespace

uint64_t run(const LargestIdArgs& args) {
  const Items& items = args.items;
  const Device& device = current_device();
  const size_t id_bytes = c10::elementSize(items.ids.dtype);
  const unsigned blocks =
      std::min<int64_t>(at::ceil_div<int64_t>(items.rows * items.length * id_bytes,
                                              kThreads * kAdjacentLoads * kVectorBytes),
                        3 * device.multiprocessors);
  uint64_t largest = 0;
  visit_unsigned(id_bytes, [&](auto tag) {
    using Id = TRT_OPS_TYPE_OF(tag);
    const Scratch memory = read_back(blocks * sizeof(Id), [&](char* host) {
      launch<find_largest<Id>>(device, {blocks, kThreads}, items.ids, items.rows, items.length,
                               Divider<uint64_t>(items.length), reinterpret_cast<Id*>(host));
    });
    const Id* const tops = reinterpret_cast<const Id*>(memory.get());
    largest = *std::max_element(tops, tops + blocks);
  });
  return largest;
}

}  // namespace trt_ops::gpu
