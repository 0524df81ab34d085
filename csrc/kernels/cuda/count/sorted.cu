// Strategy::kSorted, for many items among more bins than shared memory holds. Global atomics are
// several times slower than streaming, so the items are streamed twice instead:
//   1. sort_tiles orders each tile by range of bins, keeping a 16-bit key for each item;
//   2. share_ranges cuts up the ranges with too many items for one block;
//   3. count_ranges counts each range in shared memory.
#include "kernels/cuda/count/count_ranges.cuh"
#include "kernels/cuda/count/launchers.cuh"
#include "kernels/cuda/count/sort_tiles.cuh"
#include "kernels/cuda/count/sources.cuh"
#include "kernels/cuda/runtime/scratch.h"

namespace trt_ops::gpu {
namespace {

static_assert(sizeof(Share) + sizeof(uint32_t) + sizeof(Taken) <= kBytesPerShare);

template <class Weight, class Source, class Accumulator>
void launch_sorted(const Device& device, const Ranges& ranges, const Window& window,
                   const Source& source, const Accumulator& accumulator) {
  constexpr size_t kWeightBytes = kWeighted<Weight> ? sizeof(Weight) : 0;
  const size_t items = size_t{ranges.tiles} * ranges.tile_items;
  const Scratch scratch = allocate_scratch(ranges.sorting_bytes(sizeof(uint16_t) + kWeightBytes));
  SortedTiles<Weight> sorted;
  sorted.weights = reinterpret_cast<Weight*>(scratch.get());
  sorted.keys = reinterpret_cast<uint16_t*>(scratch.get() + items * kWeightBytes);
  sorted.shares = reinterpret_cast<Share*>(sorted.keys + items);
  sorted.finished = reinterpret_cast<uint32_t*>(sorted.shares + ranges.count + ranges.extra_shares);
  sorted.taken = reinterpret_cast<Taken*>(sorted.finished + ranges.count);
  sorted.starts = reinterpret_cast<uint16_t*>(sorted.taken + 1);
  sorted.ranges = ranges;
  sorted.row_bins = window.bins;
  sorted.cells = window.cells();
  sorted.by_range_bins = Divider<uint32_t>(ranges.bins);
  sorted.totals_are_out = reinterpret_cast<char*>(accumulator.totals) == window.out.data;

  const size_t tile_bytes = ranges.tile_items * (sizeof(uint16_t) + kWeightBytes);
  launch<sort_tiles<Source, Weight>>(device, {ranges.tiles, kSortThreads, tile_bytes}, source,
                                     sorted, Slab{window.first_bin, window.bins});
  launch<share_ranges<Accumulator, Weight>>(device, {ranges.count, kSharingThreads}, sorted,
                                            accumulator,
                                            sorted.totals_are_out && window.out.accumulate);
  const size_t cell_bytes =
      at::round_up<size_t>((ranges.bins + 1) * sizeof(typename Accumulator::Cell), kVectorBytes);
  const Launch shape{device.multiprocessors * ranges.blocks_per_sm,
                     kMaxThreads / ranges.blocks_per_sm, cell_bytes};
  launch<count_ranges<Accumulator, Weight>>(device, shape, sorted, accumulator, window.out);
}

}  // namespace

void count_sorted(const Device& device, const Ranges& ranges, const Window& window,
                  const Count& count) {
  visit_source<false>(window, [&](const auto& source) {
    launch_sorted<NoWeight>(device, ranges, window, source, count);
  });
}

void count_sorted(const Device& device, const Ranges& ranges, const Window& window,
                  const Sum& sum) {
  if (!sorts_as_float(window.items.weights.dtype)) {
    return launch_sorted<double>(device, ranges, window, AnyItems<true>(window.items), sum);
  }
  visit_source<true>(window, [&](const auto& source) {
    launch_sorted<float>(device, ranges, window, source, sum);
  });
}

}  // namespace trt_ops::gpu
