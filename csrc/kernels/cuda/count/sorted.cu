// Strategy::kSorted, for many items among more bins than shared memory holds. Global atomics are
// several times slower than streaming, so the items are streamed twice instead:
//   1. sort_tiles orders each tile by range of bins, keeping a 16-bit key for each item;
//   2. size_ranges finds the ranges with too many items for one block;
//   3. count_ranges counts each range in shared memory.
#include "kernels/cuda/count/sorted.cuh"

#include <ATen/ceil_div.h>

#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>

#include "kernels/cuda/count/plan.h"
#include "kernels/cuda/count/sources.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/tuning.h"
#include "kernels/indexer.h"

namespace trt_ops::gpu {
namespace {

using tuning::kSortItems;
using tuning::kSortThreads;
constexpr int kTile = tuning::kSortTile;
constexpr int kKeysInVector = kVectorBytes / sizeof(uint16_t);

struct NoWeight {};

template <class Weight>
constexpr bool kWeighted = !std::is_same_v<Weight, NoWeight>;

// What the blocks that count one range share.
struct RangeState {
  uint32_t shares;       // how many they are
  uint32_t first_total;  // if more than one: where their totals lie,
  uint32_t arrivals;     // and how many have finished
};

template <class Weight>
struct SortedTiles {
  uint16_t* keys;          // [tiles, kTile]
  Weight* weights;         // [tiles, kTile]
  uint16_t* starts;        // [tiles, ranges + 1]: where each range begins in the tile
  RangeState* states;      // [ranges]
  uint32_t* totals_taken;  // by shared ranges so far
  Ranges ranges;
  uint32_t cells;
  Divider<uint32_t> by_range_bins;
  bool totals_are_out;

  __device__ uint32_t bins_in(uint32_t range) const {
    return min(ranges.bins, cells - range * ranges.bins);
  }

  // The items of one range in one tile are [x, y) of `keys`. Past the last tile there are none.
  __device__ uint2 stretch(uint32_t tile, uint32_t range) const {
    if (tile >= ranges.tiles) return {};
    const uint16_t* const bounds = starts + tile * (ranges.count + 1) + range;
    return {tile * kTile + bounds[0], tile * kTile + bounds[1]};
  }
};

template <class T>
__device__ void copy_vectors(T* to, const T* from, uint32_t count) {
  constexpr int kWidth = kVectorBytes / sizeof(T);
  for (uint32_t i = threadIdx.x * kWidth; i < count; i += kSortThreads * kWidth) {
    store(to + i, load<kWidth>(from + i));
  }
}

// A block counting-sorts one tile of one row. An item's rank in its range is what the atomic that
// counts it returns.
template <class Source, class Weight>
__global__ void __launch_bounds__(kSortThreads, kWeighted<Weight> ? 1 : 2)
    sort_tiles(const __grid_constant__ Source source, const SortedTiles<Weight> sorted,
               const Slab slab) {
  using Scan = cub::BlockScan<uint32_t, kSortThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  constexpr int kRangesEach = kMaxRanges / kSortThreads;
  constexpr uint32_t kLeftOut = ~0u;
  __shared__ typename Scan::TempStorage scan;
  __shared__ uint32_t starts[kMaxRanges];
  uint16_t* const keys = zeroed_shared_memory<uint16_t>(0);
  Weight* const weights = reinterpret_cast<Weight*>(keys + kTile);
  for (int r = 0; r < kRangesEach; ++r) starts[threadIdx.x + r * kSortThreads] = 0;
  __syncthreads();
  await_previous_kernel();
  release_next_kernel();
  if (blockIdx.x == 0 && threadIdx.x == 0) *sorted.totals_taken = 0;

  const uint32_t row = blockIdx.x / sorted.ranges.row_tiles;
  uint32_t places[kSortItems];  // the range above the key
  uint32_t ranks[kSortItems];
  Weight my_weights[kSortItems];
#pragma unroll
  for (uint32_t& place : places) place = kLeftOut;
  const auto place = [&](int slot, uint32_t key, double weight) {
    const uint32_t cell = row * slab.bins + key, range = sorted.by_range_bins.divide(cell);
    if (key < slab.bins) places[slot] = range << 16 | (cell - range * sorted.ranges.bins);
    if constexpr (kWeighted<Weight>) my_weights[slot] = weight;
  };
  source.template visit_tile<kSortItems>(
      row, int64_t{blockIdx.x - row * sorted.ranges.row_tiles} * kTile,
      {threadIdx.x, kSortThreads, kTile}, slab, place);
#pragma unroll
  for (int k = 0; k < kSortItems; ++k) {
    if (places[k] != kLeftOut) ranks[k] = atomicAdd(starts + (places[k] >> 16), 1);
  }
  __syncthreads();

  uint32_t mine[kRangesEach], kept;
  for (int r = 0; r < kRangesEach; ++r) mine[r] = starts[threadIdx.x * kRangesEach + r];
  Scan(scan).ExclusiveSum(mine, mine, kept);
  for (int r = 0; r < kRangesEach; ++r) starts[threadIdx.x * kRangesEach + r] = mine[r];
  __syncthreads();

#pragma unroll
  for (int k = 0; k < kSortItems; ++k) {
    if (places[k] == kLeftOut) continue;
    const uint32_t position = starts[places[k] >> 16] + ranks[k];
    keys[position] = places[k];
    if constexpr (kWeighted<Weight>) weights[position] = my_weights[k];
  }
  for (uint32_t range = threadIdx.x; range <= sorted.ranges.count; range += kSortThreads) {
    sorted.starts[blockIdx.x * (sorted.ranges.count + 1) + range] =
        range < sorted.ranges.count ? starts[range] : kept;
  }
  __syncthreads();

  copy_vectors(sorted.keys + blockIdx.x * kTile, keys, kept);
  if constexpr (kWeighted<Weight>) {
    copy_vectors(sorted.weights + blockIdx.x * kTile, weights,
                 at::round_up<int>(kept, kKeysInVector));
  }
}

// A block estimates one range's items from a sample of the tiles. If several blocks must share
// them, it gives them zeroed totals.
template <class Accumulator, class Weight>
__global__ void __launch_bounds__(kMaxThreads)
    size_ranges(const SortedTiles<Weight> sorted, const Accumulator accumulator, bool keep_totals) {
  using Reduce = cub::BlockReduce<uint32_t, kMaxThreads>;
  __shared__ typename Reduce::TempStorage reduce;
  __shared__ RangeState state;
  await_previous_kernel();
  release_next_kernel();
  const uint32_t range = blockIdx.x;
  const uint2 stretch = sorted.stretch(threadIdx.x * sorted.ranges.sampling, range);
  const uint32_t items = Reduce(reduce).Sum(stretch.y - stretch.x);
  if (threadIdx.x == 0) {
    state = {max(at::ceil_div(items, sorted.ranges.quota), 1u), range * sorted.ranges.bins, 0};
    if (state.shares > 1 && !sorted.totals_are_out) {
      state.first_total = atomicAdd(sorted.totals_taken, sorted.ranges.bins);
    }
    sorted.states[range] = state;
  }
  __syncthreads();
  if (state.shares == 1 || keep_totals) return;
  for (uint32_t bin = threadIdx.x; bin < sorted.bins_in(range); bin += kMaxThreads) {
    accumulator.clear(state.first_total + bin);
  }
}

struct Share {
  uint32_t range, index, count;
};

// Numbers the shares of all ranges in order and returns this block's; its count is 0 if none is
// left.
__device__ Share claim_share(const RangeState* states, uint32_t ranges) {
  static_assert(kMaxRanges == kMaxThreads);
  using Scan = cub::BlockScan<uint32_t, kMaxThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ typename Scan::TempStorage scan;
  __shared__ Share claimed;
  const uint32_t count = threadIdx.x < ranges ? states[threadIdx.x].shares : 0;
  uint32_t before, all;
  Scan(scan).ExclusiveSum(count, before, all);
  if (blockIdx.x >= all) return {};
  if (blockIdx.x - before < count) claimed = {threadIdx.x, blockIdx.x - before, count};
  __syncthreads();
  return claimed;
}

// An aligned vector of sorted items, of which [from, to) belong to the range.
template <class Weight>
struct Piece {
  Pack<uint16_t, kKeysInVector> keys;
  Pack<Weight, kKeysInVector> weights;
  int32_t from, to;
};

// Each lane names a stretch [begin, end) of the sorted items. The warp deals their vectors out
// evenly among its lanes, however unequal the stretches are.
template <class Weight, class Visitor>
__device__ void visit_stretches(const SortedTiles<Weight>& sorted, uint32_t begin, uint32_t end,
                                Visitor visit) {
  const uint32_t lane = threadIdx.x % kWarp;
  const uint32_t mine = begin == end ? 0 : (end - 1) / kKeysInVector - begin / kKeysInVector + 1;
  uint32_t through = mine;
#pragma unroll
  for (uint32_t distance = 1; distance < kWarp; distance *= 2) {
    const uint32_t earlier = shuffle_up(through, distance);
    if (distance <= lane) through += earlier;
  }
  const uint32_t all = __shfl_sync(kAllLanes, through, kWarp - 1);
  const uint32_t shift = begin / kKeysInVector - (through - mine);

  const auto fetch = [&](uint32_t vector) {
    uint32_t owner = 0;
#pragma unroll
    for (uint32_t step = kWarp / 2; step > 0; step /= 2) {
      if (__shfl_sync(kAllLanes, through, owner + step - 1) <= vector) owner += step;
    }
    const uint32_t first = (vector + __shfl_sync(kAllLanes, shift, owner)) * kKeysInVector;
    Piece<Weight> piece{};
    piece.from = __shfl_sync(kAllLanes, begin, owner) - first;
    piece.to = __shfl_sync(kAllLanes, end, owner) - first;
    if (vector >= all) return Piece<Weight>{};
    piece.keys = load<kKeysInVector>(sorted.keys + first);
    if constexpr (kWeighted<Weight>) piece.weights = load<kKeysInVector>(sorted.weights + first);
    return piece;
  };
  constexpr int kBatch = kWeighted<Weight> ? 1 : 4;
  for (uint32_t done = 0; done < all; done += kBatch * kWarp) {
    Piece<Weight> pieces[kBatch];
#pragma unroll
    for (int p = 0; p < kBatch; ++p) {
      if (done + p * kWarp < all) pieces[p] = fetch(done + p * kWarp + lane);
    }
#pragma unroll
    for (int p = 0; p < kBatch; ++p) {
      if (done + p * kWarp < all) visit(pieces[p]);
    }
  }
}

// A block counts one range, from every tile or from every so many. If it is alone, it stores the
// result. Otherwise it flushes its cells, and the last block to do so stores the totals.
template <class Accumulator, class Weight>
__global__ void __launch_bounds__(kMaxThreads, 1)
    count_ranges(const SortedTiles<Weight> sorted, const Accumulator accumulator,
                 const Histogram out) {
  using Cell = typename Accumulator::Cell;
  // Sorted ids put a whole range in a few long stretches, which are set aside for all warps to
  // share.
  constexpr uint32_t kLongStretch = 1024, kMaxLongStretches = 256;
  __shared__ uint2 long_stretches[kMaxLongStretches];
  __shared__ uint32_t long_count;
  if (threadIdx.x == 0) long_count = 0;
  const uint32_t spare = sorted.ranges.bins;
  Cell* const cells = zeroed_shared_memory<Cell>((spare + 1) * sizeof(Cell));
  await_previous_kernel();
  const Share share = claim_share(sorted.states, sorted.ranges.count);
  if (share.count == 0) return;

  // Neighbouring tiles go to different warps, so that a few tiles keep them all busy.
  constexpr uint32_t kWarps = kMaxThreads / kWarp;
  const uint32_t lane = threadIdx.x % kWarp, warp = threadIdx.x / kWarp,
                 turn = lane * kWarps + warp;
  const auto my_stretch = [&](uint32_t first) {
    return sorted.stretch(first + share.count * turn, share.range);
  };
  uint2 next = my_stretch(share.index);

  RunPooler<Accumulator> pooler;
  const auto add = [&](const Piece<Weight>& piece) {
#pragma unroll
    for (int k = 0; k < kKeysInVector; ++k) {
      const uint32_t key = k >= piece.from && k < piece.to ? piece.keys.value[k] : spare;
      if constexpr (kWeighted<Weight>) {
        Cell value = piece.weights.value[k];
        if (pooler.pool(k, key, value) && key != spare) Accumulator::add(cells + key, value);
      } else {
        Accumulator::add(cells + key, 1);
      }
    }
  };
  for (uint32_t first = share.index; first < sorted.ranges.tiles;) {
    uint2 stretch = next;
    if (stretch.y - stretch.x > kLongStretch) {
      const uint32_t place = atomicAdd(&long_count, 1);
      if (place < kMaxLongStretches) {
        long_stretches[place] = stretch;
        stretch = {};
      }
    }
    first += share.count * kMaxThreads;
    next = my_stretch(first);
    visit_stretches(sorted, stretch.x, stretch.y, add);
  }
  __syncthreads();
  const uint32_t listed = min(long_count, kMaxLongStretches);
  for (uint32_t first = 0; first < listed; first += kWarp) {
    const uint2 stretch = first + lane < listed ? long_stretches[first + lane] : uint2{};
    const auto cut = [&](uint32_t part) {
      return stretch.x + (stretch.y - stretch.x) * part / kWarps;
    };
    visit_stretches(sorted, cut(warp), cut(warp + 1), add);
  }
  if (listed > 0) __syncthreads();

  const uint32_t first_cell = share.range * sorted.ranges.bins, bins = sorted.bins_in(share.range);
  const auto store_all = [&](auto total) {
    out.with_store<decltype(total(0))>([&](auto store) {
#pragma unroll 4
      for (uint32_t bin = threadIdx.x; bin < bins; bin += kMaxThreads)
        store(first_cell + bin, total(bin));
    });
  };
  if (share.count == 1) return store_all([&](uint32_t bin) { return cells[bin]; });
  RangeState& state = sorted.states[share.range];
  const uint32_t first_total = state.first_total;
  for (uint32_t bin = threadIdx.x; bin < bins; bin += kMaxThreads)
    accumulator.flush(first_total + bin, cells[bin]);
  if (sorted.totals_are_out) return;
  __threadfence();
  __syncthreads();
  const bool last = threadIdx.x == 0 && atomicAdd(&state.arrivals, 1) == share.count - 1;
  if (!__syncthreads_or(last)) return;
  __threadfence();
  store_all([&](uint32_t bin) { return accumulator.total(first_total + bin); });
}

template <class Weight, class Source, class Accumulator>
void launch_sorted(const Device& device, const Window& window, const Source& source,
                   const Accumulator& accumulator) {
  using Cell = typename Accumulator::Cell;
  constexpr size_t kWeightBytes = kWeighted<Weight> ? sizeof(Weight) : 0;
  constexpr size_t kTileBytes = kTile * (sizeof(uint16_t) + kWeightBytes);
  const Ranges ranges =
      plan_ranges(device, sizeof(Cell), window.items.rows, window.items.length, window.cells());
  const size_t items = size_t{ranges.tiles} * kTile;
  const Scratch scratch =
      allocate_scratch(ranges.tiles * (kTileBytes + (ranges.count + 1) * sizeof(uint16_t)) +
                       ranges.count * sizeof(RangeState) + sizeof(uint32_t));
  SortedTiles<Weight> sorted;
  sorted.weights = reinterpret_cast<Weight*>(scratch.get());
  sorted.keys = reinterpret_cast<uint16_t*>(scratch.get() + items * kWeightBytes);
  sorted.states = reinterpret_cast<RangeState*>(sorted.keys + items);
  sorted.totals_taken = reinterpret_cast<uint32_t*>(sorted.states + ranges.count);
  sorted.starts = reinterpret_cast<uint16_t*>(sorted.totals_taken + 1);
  sorted.ranges = ranges;
  sorted.cells = window.cells();

  sorted.by_range_bins = Divider<uint32_t>(ranges.bins);
  sorted.totals_are_out = reinterpret_cast<char*>(accumulator.totals) == window.out.data;

  launch<sort_tiles<Source, Weight>>(device, {ranges.tiles, kSortThreads, kTileBytes}, source,
                                     sorted, Slab{window.first_bin, window.bins});
  launch<size_ranges<Accumulator, Weight>>(device, {ranges.count, kMaxThreads}, sorted, accumulator,
                                           sorted.totals_are_out && window.out.accumulate);
  const size_t cell_bytes = at::round_up<size_t>((ranges.bins + 1) * sizeof(Cell), kVectorBytes);
  const Launch shape{ranges.count + ranges.overflows, kMaxThreads, cell_bytes};
  launch<count_ranges<Accumulator, Weight>>(device, shape, sorted, accumulator, window.out);
}

}  // namespace

void count_sorted(const Device& device, const Window& window, int64_t bins, const Count& count) {
  visit_source<false>(window.items, bins, [&](const auto& source) {
    launch_sorted<NoWeight>(device, window, source, count);
  });
}

void count_sorted(const Device& device, const Window& window, int64_t bins, const Sum& sum) {
  if (!sorts_as_float(window.items.weights.dtype)) {
    return launch_sorted<double>(device, window, AnyItems<true>(window.items), sum);
  }
  visit_source<true>(window.items, bins, [&](const auto& source) {
    launch_sorted<float>(device, window, source, sum);
  });
}

}  // namespace trt_ops::gpu
