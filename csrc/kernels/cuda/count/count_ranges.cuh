// The last kernel of Strategy::kSorted.
#pragma once

#include <ATen/ceil_div.h>

#include <cub/warp/warp_scan.cuh>

#include "kernels/cuda/count/accumulators.cuh"
#include "kernels/cuda/count/sorted_tiles.cuh"
#include "kernels/cuda/count/zeroing.cuh"
#include "kernels/cuda/launch.cuh"

namespace trt_ops::gpu {

// An aligned vector of sorted items, of which [from, to) belong to the range.
template <class Weight>
struct Piece {
  Pack<uint16_t, kKeysInVector> keys;
  Pack<Weight, kKeysInVector> weights;
  int32_t from, to;

  __device__ bool has(int k) const { return k >= from && k < to; }
};

// Each lane names a stretch [begin, end) of the sorted items. The warp deals their vectors out
// evenly among its lanes, however unequal the stretches are.
template <class Weight, class Visitor>
__device__ void visit_stretches(const SortedTiles<Weight>& sorted, uint32_t begin, uint32_t end,
                                Visitor visit) {
  const uint32_t lane = threadIdx.x % kWarp;
  const uint32_t mine = begin == end ? 0 : (end - 1) / kKeysInVector - begin / kKeysInVector + 1;
  using Scan = cub::WarpScan<uint32_t>;
  Scan::TempStorage unused;  // a whole warp scans by shuffles
  uint32_t through, all;
  Scan(unused).InclusiveSum(mine, through, all);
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

// Counts shares in a block's shared memory, whose cells are zero between them.
template <class Accumulator, class Weight>
class ShareCounter {
  using Cell = typename Accumulator::Cell;
  static constexpr uint32_t kLongStretch = kWeighted<Weight> ? 256 : 1024, kMaxLongStretches = 256;

 public:
  // Sorted ids put a whole range in a few long stretches, which are set aside for all warps.
  struct LongStretches {
    uint2 stretches[kMaxLongStretches];
    uint32_t count;
  };

  __device__ ShareCounter(const SortedTiles<Weight>& sorted, LongStretches& set_aside)
      : sorted_(sorted),
        set_aside_(set_aside),
        cells_(zeroed_shared_memory<Cell>((sorted.ranges.bins + 1) * sizeof(Cell))) {
    if (threadIdx.x == 0) set_aside.count = 0;
  }

  // Neighbouring tiles go to different warps, so that a few tiles keep them all busy.
  __device__ uint2 own_stretch(const Share& share, uint32_t first_tile) const {
    const uint32_t turn = lane_in_warp() * warps() + warp();
    return sorted_.stretch(first_tile + share.count * turn, share.end_tile, share.range);
  }

  // `next` is this thread's first stretch.
  __device__ void count(const Share& share, uint2 next) {
    __syncthreads();
    for (uint32_t first = share.first_tile; first < share.end_tile;) {
      uint2 stretch = next;
      if (stretch.y - stretch.x > kLongStretch) {
        const uint32_t place = atomicAdd(&set_aside_.count, 1);
        if (place < kMaxLongStretches) set_aside_.stretches[place] = stretch, stretch = {};
      }
      first += share.count * blockDim.x;
      next = own_stretch(share, first);
      add(stretch.x, stretch.y);
    }
    __syncthreads();
    const uint32_t listed = min(set_aside_.count, kMaxLongStretches);
    if (listed == 0) return;
    for (uint32_t first = 0; first < listed; first += kWarp) {
      const uint32_t own = first + lane_in_warp();
      const uint2 stretch = own < listed ? set_aside_.stretches[own] : uint2{};
      // Each warp gets one cut of whole vectors for all its lanes, as far as the stretch goes.
      const uint32_t start = stretch.x / kKeysInVector * kKeysInVector;
      const uint32_t cut =
          at::round_up(at::ceil_div(stretch.y - start, warps()), kWarp * kKeysInVector);
      const uint32_t from = start + (warp() + own * 5) % warps() * cut;
      add(min(max(from, stretch.x), stretch.y), min(from + cut, stretch.y));
    }
    __syncthreads();
    if (threadIdx.x == 0) set_aside_.count = 0;
  }

  // A range's only share stores the result. Others flush their cells, and the last to do so stores
  // the totals.
  __device__ void finish(const Share& share, const Accumulator& accumulator, const Histogram& out) {
    const uint32_t first_cell = share.range * sorted_.ranges.bins;
    const uint32_t bins = sorted_.bins_in(share.range);
    const auto take = [&](uint32_t bin) {
      const Cell total = cells_[bin];
      cells_[bin] = 0;
      return total;
    };
    const auto store_all = [&](auto total) {
      out.with_store<decltype(total(0))>([&](auto store) {
#pragma unroll 4
        for (uint32_t bin = threadIdx.x; bin < bins; bin += blockDim.x)
          store(first_cell + bin, total(bin));
      });
    };
    if (share.count == 1) return store_all(take);
    for (uint32_t bin = threadIdx.x; bin < bins; bin += blockDim.x)
      accumulator.flush(share.first_total + bin, take(bin));
    if (sorted_.totals_are_out) return;
    __threadfence();
    __syncthreads();
    const bool last =
        threadIdx.x == 0 && atomicAdd(sorted_.finished + share.range, 1) == share.count - 1;
    if (!__syncthreads_or(last)) return;
    __threadfence();
    store_all([&](uint32_t bin) { return accumulator.total(share.first_total + bin); });
  }

 private:
  __device__ static uint32_t warp() { return threadIdx.x / kWarp; }
  __device__ static uint32_t warps() { return blockDim.x / kWarp; }

  __device__ void add(uint32_t begin, uint32_t end) {
    if constexpr (kWeighted<Weight>) {
      add_weights(begin, end);
    } else {
      const uint32_t spare = sorted_.ranges.bins;
      visit_stretches(sorted_, begin, end, [&](const Piece<Weight>& piece) {
#pragma unroll
        for (int k = 0; k < kKeysInVector; ++k)
          Accumulator::add(cells_ + (piece.has(k) ? piece.keys.value[k] : spare), 1);
      });
    }
  }

  // A frequent id makes up most of its range, and the whole block would queue on its cell. So a
  // warp that meets one sums it in registers.
  __device__ void add_weights(uint32_t begin, uint32_t end) {
    constexpr int kFrequentLanes = 4;
    Pooler pooler(Accumulator{},
                  [&](uint32_t key, Cell value, bool) { Accumulator::add(cells_ + key, value); });
    uint32_t frequent = kNoKey;
    Cell frequent_sum = 0;
    visit_stretches(sorted_, begin, end, [&](const Piece<Weight>& piece) {
      if (frequent == kNoKey) {
        const uint32_t key =
            piece.has(kKeysInVector / 2) ? piece.keys.value[kKeysInVector / 2] : kNoKey;
        const uint32_t peers = __match_any_sync(kAllLanes, key);
        const uint32_t voters =
            __ballot_sync(kAllLanes, key != kNoKey && __popc(peers) >= kFrequentLanes);
        if (voters != 0) frequent = __shfl_sync(kAllLanes, key, __ffs(voters) - 1);
      }
#pragma unroll
      for (int k = 0; k < kKeysInVector; ++k) {
        const uint32_t key = piece.keys.value[k];
        if (piece.has(k) && key == frequent) frequent_sum += piece.weights.value[k];
        pooler.take(piece.has(k) && key != frequent, key, piece.weights.value[k]);
      }
    });
    pooler.take(frequent != kNoKey, frequent, frequent_sum);
    pooler.finish();
  }

  const SortedTiles<Weight>& sorted_;
  LongStretches& set_aside_;
  Cell* const cells_;
};

// A block stays on its SM, and looks up its next share while it counts and stores this one.
template <class Accumulator, class Weight>
__global__ void __launch_bounds__(kMaxThreads, 1)
    count_ranges(const __grid_constant__ SortedTiles<Weight> sorted, const Accumulator accumulator,
                 const Histogram out) {
  __shared__ typename ShareCounter<Accumulator, Weight>::LongStretches set_aside;
  ShareCounter<Accumulator, Weight> counter(sorted, set_aside);
  await_previous_kernel();
  const uint32_t shares = sorted.ranges.count + sorted.taken->extra_shares;
  const auto share_at = [&](uint32_t index) {
    // The first test spares most blocks the wait for `shares`.
    return index < sorted.ranges.count || index < shares ? sorted.shares[index] : Share{};
  };
  Share share = share_at(blockIdx.x);
  uint2 stretch = counter.own_stretch(share, share.first_tile);
  for (uint32_t index = blockIdx.x; share.count > 0;) {
    const Share next = share_at(index += gridDim.x);
    counter.count(share, stretch);
    stretch = counter.own_stretch(next, next.first_tile);
    counter.finish(share, accumulator, out);
    share = next;
  }
}

}  // namespace trt_ops::gpu
