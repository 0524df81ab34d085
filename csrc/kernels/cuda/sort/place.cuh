// The kernel that moves ids to their sorted positions. A `Position` can count all the ids.
#pragma once

#include <cub/block/block_scan.cuh>

#include "kernels/cuda/sort/pass.cuh"

namespace trt_ops::gpu::sorting {

inline constexpr int kRounds = 8, kTile = kThreads * kRounds;
inline constexpr int kBucketsEach = 3;  // that a thread looks after, at most

// A block's tables in shared memory.
template <class Position>
struct Tables {
  Position* next;    // [buckets]: the position of the block's next id
  Position* offset;  // [buckets]: from the sorted tile to the result
  uint16_t*
      by_warp;  // [kWarps, buckets]: each warp's ids, and then where they start in the sorted tile
  uint32_t* staged;  // [kTile]: the sorted tile, each id's bucket above its place in the tile

  C10_HOST_DEVICE static uint32_t zeroed_bytes(uint32_t buckets) {
    return buckets * (2 * sizeof(Position) + kWarps * sizeof(uint16_t));
  }
  static uint32_t bytes(uint32_t buckets) {
    return zeroed_bytes(buckets) + kTile * sizeof(uint32_t);
  }

  __device__ explicit Tables(uint32_t buckets)
      : next(zeroed_shared_memory<Position>(zeroed_bytes(buckets))),
        offset(next + buckets),
        by_warp(reinterpret_cast<uint16_t*>(offset + buckets)),
        staged(reinterpret_cast<uint32_t*>(by_warp + kWarps * buckets)) {}
};

// Calls `use(bucket, own, before)` with each bucket's `count(bucket)` and the sum of earlier ones.
template <class T, class Count, class Use>
__device__ void scan_buckets(uint32_t buckets, Count count, Use use) {
  using Scan = cub::BlockScan<T, kThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ typename Scan::TempStorage scan;
  const uint32_t each = at::ceil_div<uint32_t>(buckets, kThreads), first = threadIdx.x * each;
  const uint32_t end = min(first + each, buckets);
  T own[kBucketsEach], before[kBucketsEach];
#pragma unroll
  for (uint32_t i = 0; i < kBucketsEach; ++i) own[i] = first + i < end ? count(first + i) : 0;
  Scan(scan).ExclusiveSum(own, before);
#pragma unroll
  for (uint32_t i = 0; i < kBucketsEach; ++i) {
    if (first + i < end) use(first + i, own[i], before[i]);
  }
  __syncthreads();
}

// A warp takes adjacent ids of a tile, 32 in each round.
struct Tile {
  int64_t begin;
  uint32_t count, warp_first, warp_count;

  __device__ Tile(int64_t begin, int64_t end)
      : begin(begin), count(max(min(end - begin, int64_t{kTile}), int64_t{0})) {
    const uint32_t each = at::ceil_div<uint32_t>(count, kThreads) * kWarp;
    warp_first = min(threadIdx.x / kWarp * each, count);
    warp_count = min(each, count - warp_first);
  }

  __device__ void load(const Pass& pass, uint64_t (&loaded)[kRounds]) const {
    pass.ids.load(0, begin + warp_first, warp_count, lane_in_warp(), kWarp, loaded);
  }
};

// The lanes with this lane's bucket. __match_any_sync would take a step for each bucket among them.
__device__ inline uint32_t peers_of(uint32_t bucket, uint32_t bits, bool present) {
  uint32_t peers = __ballot_sync(kAllLanes, present);
  for (uint32_t bit = 1; bit >> bits == 0; bit *= 2) {
    const uint32_t set = __ballot_sync(kAllLanes, bucket & bit);
    peers &= bucket & bit ? set : ~set;
  }
  return peers;
}

// `places` holds a bucket in its upper half, and gains the number of the warp's earlier ids in it.
__device__ inline void rank_within_warp(const Pass& pass, const Tile& tile, uint16_t* counts,
                                        uint32_t (&places)[kRounds]) {
#pragma unroll
  for (uint32_t round = 0; round < kRounds; ++round) {
    if (round * kWarp >= tile.warp_count) break;
    const bool present = round * kWarp + lane_in_warp() < tile.warp_count;
    const uint32_t bucket = places[round] >> 16, peers = peers_of(bucket, pass.bits, present);
    const uint32_t earlier = counts[bucket], rank = rank_among(peers);
    __syncwarp();
    if (present && rank == 0) counts[bucket] = earlier + __popc(peers);
    __syncwarp();
    places[round] += earlier + rank;
  }
}

// With `Stages`, the ids go by way of shared memory, so that a bucket's are stored together.
template <bool Stages, class Position>
__device__ void place_tile(const Pass& pass, const Tile& tile, const Tables<Position>& tables,
                           uint32_t (&places)[kRounds]) {
  uint16_t* const warp_starts = tables.by_warp + threadIdx.x / kWarp * pass.buckets;
  rank_within_warp(pass, tile, warp_starts, places);
  __syncthreads();

  const auto count = [&](uint32_t bucket) {
    uint32_t sum = 0;
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) sum += tables.by_warp[warp * pass.buckets + bucket];
    return sum;
  };
  const auto lay_out = [&](uint32_t bucket, uint32_t, uint32_t start) {
    uint32_t counts[kWarps], end = start;
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp)
      counts[warp] = tables.by_warp[warp * pass.buckets + bucket];
#pragma unroll
    for (int warp = 0; warp < kWarps; end += counts[warp++])
      tables.by_warp[warp * pass.buckets + bucket] = end;
    tables.offset[bucket] = tables.next[bucket] - start;
    tables.next[bucket] += end - start;
  };
  if constexpr (Stages) {
    scan_buckets<uint32_t>(pass.buckets, count, lay_out);
  } else {
    for (uint32_t bucket = threadIdx.x; bucket < pass.buckets; bucket += kThreads)
      lay_out(bucket, 0, 0);
    __syncthreads();
  }

  const auto origin = [&](uint32_t index) {
    return pass.earlier_order.data ? pass.earlier_order.at(tile.begin + index) : tile.begin + index;
  };
  const auto move = [&](uint32_t index, Position position) {
    pass.order.store(position, origin(index));
    if (pass.sorted_keys.data)
      pass.sorted_keys.store(position, pass.key(pass.ids.label_at(tile.begin + index)));
  };
#pragma unroll
  for (uint32_t round = 0; round < kRounds; ++round) {
    const uint32_t own = round * kWarp + lane_in_warp(), bucket = places[round] >> 16;
    if (own >= tile.warp_count) break;
    const uint32_t index = tile.warp_first + own,
                   sorted = warp_starts[bucket] + (places[round] & 0xffff);
    const Position position = sorted + tables.offset[bucket];
    if (pass.inverse.data) pass.inverse.store(origin(index), position);
    if constexpr (Stages) {
      tables.staged[sorted] = bucket << 16 | index;
    } else {
      move(index, position);
    }
  }
  if constexpr (Stages) {
    __syncthreads();
    for (uint32_t sorted = threadIdx.x; sorted < tile.count; sorted += kThreads)
      move(tables.staged[sorted] & 0xffff, sorted + tables.offset[tables.staged[sorted] >> 16]);
    for (uint32_t bucket = lane_in_warp(); bucket < pass.buckets; bucket += kWarp)
      warp_starts[bucket] = 0;
    __syncwarp();
  }
}

// Sets `next` to where the block's first id of each bucket goes. The first block writes `ends`.
template <class Position>
__device__ void find_first_positions(const Pass& pass, const Tables<Position>& tables) {
  Position *const earlier = tables.next, *const others = tables.offset;
  __syncthreads();
  if (pass.chunk_counts == nullptr) {
    const int64_t begin = blockIdx.x * pass.chunk_items;
    visit_buckets(pass, 0, pass.length, [&](int64_t index, uint32_t bucket) {
      atomicAdd(reinterpret_cast<uint32_t*>((index < begin ? earlier : others) + bucket), 1);
    });
  } else {
    for (uint32_t bucket = threadIdx.x; bucket < pass.buckets; bucket += kThreads) {
      const int64_t* const counts = pass.chunk_counts + bucket;
      const Position before = counts[blockIdx.x * pass.buckets],
                     all = counts[pass.chunks * pass.buckets];
      earlier[bucket] = before, others[bucket] = all - before;
    }
  }
  __syncthreads();
  scan_buckets<Position>(
      pass.buckets, [&](uint32_t bucket) { return earlier[bucket] + others[bucket]; },
      [&](uint32_t bucket, Position own, Position start) {
        tables.next[bucket] += start;
        if (pass.ends.data && blockIdx.x == 0 && bucket < pass.size)
          pass.ends.store(bucket, start + own);
      });
}

// A block places one chunk, which without `Stages` is at most one tile.
template <bool Stages, class Position>
__global__ void __launch_bounds__(kThreads, 2) place_chunks(const __grid_constant__ Pass pass) {
  const Tables<Position> tables(pass.buckets);
  const int64_t begin = blockIdx.x * pass.chunk_items,
                end = min(begin + pass.chunk_items, pass.length);
  await_previous_kernel();
  uint64_t loaded[kRounds];
  Tile(begin, end).load(pass, loaded);
  find_first_positions(pass, tables);
  int64_t first = begin;
  do {
    uint32_t places[kRounds];
#pragma unroll
    for (int round = 0; round < kRounds; ++round) places[round] = pass.bucket(loaded[round]) << 16;
    if (Stages && first + kTile < end) Tile(first + kTile, end).load(pass, loaded);
    place_tile<Stages>(pass, Tile(first, end), tables, places);
  } while (Stages && (first += kTile) < end);
}

}  // namespace trt_ops::gpu::sorting
