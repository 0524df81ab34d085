// Strategy::kSparse, for short rows whose result is mostly zeros.
#include "kernels/cuda/count/any_items.cuh"
#include "kernels/cuda/count/launchers.cuh"
#include "kernels/cuda/count/zeroing.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/indexer.h"

namespace trt_ops::gpu {
namespace {

struct SparseLayout {
  uint32_t rows, bins, slab_bins, slabs;
  Divider<uint32_t> by_slabs;
  uint64_t first_bin;
  int slots_log2, out_bytes;
  bool zeros_first;
};

// A block owns adjacent cells of the result: one slab of a row, or blockDim.y whole rows. It counts
// their items in a hash table, writes zeros at full speed, and then stores the few totals.
template <int K, class Accumulator>
__global__ void __launch_bounds__(kMaxThreads)
    count_sparse_rows(const __grid_constant__ AnyItems<Accumulator::kWeighted> source,
                      const SparseLayout layout, const Histogram out) {
  using Cell = typename Accumulator::Cell;
  const uint32_t group = layout.by_slabs.divide(blockIdx.x), first_row = group * blockDim.y;
  const uint32_t slab_begin = (blockIdx.x - group * layout.slabs) * layout.slab_bins;
  const Slab slab{layout.first_bin + slab_begin, min(layout.slab_bins, layout.bins - slab_begin)};
  const uint32_t rows = min(blockDim.y, layout.rows - first_row);
  const uint32_t first_cell = first_row * layout.bins + slab_begin, slots = 1 << layout.slots_log2;

  Cell* const cells = zeroed_shared_memory<Cell>(slots * (sizeof(Cell) + sizeof(uint32_t)));
  uint32_t* const owners = reinterpret_cast<uint32_t*>(cells + slots);
  __syncthreads();
  await_previous_kernel();

  const auto write_zeros = [&] {
    if (out.accumulate) return;
    zero_span(out.data + uint64_t{first_cell} * layout.out_bytes,
              rows * slab.bins * layout.out_bytes);
  };
  if (layout.zeros_first) write_zeros();
  Pooler pooler(Accumulator{}, [&](uint32_t cell, Cell value, bool) {
    Accumulator::add(cells + find_slot(owners, cell, layout.slots_log2), value);
  });
  const auto add = [&](int, uint32_t key, double weight) {
    pooler.take(key < slab.bins && threadIdx.y < rows, threadIdx.y * slab.bins + key,
                Accumulator::kWeighted ? weight : 1);
  };
  // Teams past the last row read it again, to keep their warp together.
  const Team team{threadIdx.x, blockDim.x, static_cast<int32_t>(source.span())};
  source.template visit_tile<K, Loads::kSingle>(first_row + min(threadIdx.y, rows - 1), 0, team,
                                                slab, add);
  pooler.finish();
  if (!layout.zeros_first) write_zeros();
  __syncthreads();
  out.with_store<Cell>([&](auto store) {
#pragma unroll 1
    for (uint32_t slot = thread_in_block(); slot < slots; slot += blockDim.x * blockDim.y) {
      if (owners[slot] != 0) store(first_cell + owners[slot] - 1, cells[slot]);
    }
  });
}

template <class Accumulator>
void start(const Device& device, const Plan& plan, const Window& window) {
  SparseLayout layout{static_cast<uint32_t>(window.items.rows), window.bins};
  layout.slab_bins = plan.slab_bins;
  layout.slabs = at::ceil_div(layout.bins, layout.slab_bins);
  layout.by_slabs = Divider<uint32_t>(layout.slabs);
  layout.first_bin = window.first_bin;
  layout.slots_log2 = plan.slots_log2;
  layout.out_bytes = c10::elementSize(window.out.dtype);
  const Launch shape{at::ceil_div<uint32_t>(layout.rows, plan.teams) * layout.slabs,
                     dim3(plan.lanes, plan.teams), plan.shared_bytes, /*chained=*/false};
  // That keeps DRAM busy, but a long row's totals would come after its zeros have left L2.
  layout.zeros_first =
      window.items.length <= kLoadBatch * kWarp && shape.grid.x > 2 * device.multiprocessors;
  visit_items_each(window.items.length > plan.lanes, [&](auto each) {
    launch<count_sparse_rows<each, Accumulator>>(
        device, shape, AnyItems<Accumulator::kWeighted>(window.items), layout, window.out);
  });
}

}  // namespace

void count_sparse(const Device& device, const Plan& plan, const Window& window) {
  if (window.items.weights.data != nullptr) return start<Sum>(device, plan, window);
  start<Count>(device, plan, window);
}

}  // namespace trt_ops::gpu
