// counting_sort. Each block counts a chunk of the ids, learns from all the counts where its own go,
// and then places them tile by tile. More values than one digit holds take a pass for each digit.
#include <ATen/ceil_div.h>

#include <cub/block/block_scan.cuh>

#include "kernels/cuda/count/item_reader.cuh"
#include "kernels/cuda/count/knob.h"
#include "kernels/cuda/count/zeroing.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/kernels.h"

namespace trt_ops::gpu {
namespace {

constexpr int kThreads = 512, kWarps = kThreads / kWarp, kRounds = 8, kTile = kThreads * kRounds;
constexpr int kBucketsEach = 3;  // that a thread looks after, at most
constexpr int kDigitBits = 9;
// Up to here each block counts all the ids itself, which saves a launch.
constexpr int64_t kMaxRecounted = 1 << 14;

// Contiguous int32 or int64. Absent if it has no data.
struct Indices {
  char* data = nullptr;
  bool wide = false;

  __device__ int64_t at(int64_t i) const {
    return wide ? reinterpret_cast<int64_t*>(data)[i] : reinterpret_cast<int32_t*>(data)[i];
  }
  __device__ void store(int64_t i, int64_t value) const {
    if (wide) {
      reinterpret_cast<int64_t*>(data)[i] = value;
    } else {
      reinterpret_cast<int32_t*>(data)[i] = value;
    }
  }
};

// A key is an id, or `size` for one outside the range. A pass sorts by one digit of the keys.
struct Pass {
  ItemReader ids;
  Indices earlier_order;  // if an earlier pass has moved the ids
  Indices ends, order, inverse, sorted_keys;
  int64_t length, chunk_items;
  uint64_t size;
  uint32_t shift, bits, buckets;
  uint32_t* chunk_counts;  // [blocks, buckets], unless each block counts for itself

  __device__ uint64_t key(uint64_t label) const { return min(label, size); }
  __device__ uint32_t bucket(uint64_t loaded) const {
    return key(ids.label(loaded)) >> shift & ((1u << bits) - 1);
  }
};

// Calls `visit(index, bucket)` for a block's share of [begin, end).
template <class Visitor>
__device__ void visit_buckets(const Pass& pass, int64_t begin, int64_t end, Visitor visit) {
  constexpr int kBatch = 16;
  for (; begin < end; begin += kBatch * kThreads) {
    const uint32_t count = min(end - begin, int64_t{kBatch * kThreads});
    uint64_t loaded[kBatch];
    pass.ids.load(0, begin, count, threadIdx.x, kThreads, loaded);
#pragma unroll
    for (uint32_t k = 0; k < kBatch; ++k) {
      const uint32_t own = threadIdx.x + k * kThreads;
      if (k * kThreads >= count) break;
      if (own < count) visit(begin + own, pass.bucket(loaded[k]));
    }
  }
}

__global__ void __launch_bounds__(kThreads, 2) count_chunks(const __grid_constant__ Pass pass) {
  uint32_t* const counts = zeroed_shared_memory<uint32_t>(pass.buckets * sizeof(uint32_t));
  __syncthreads();
  await_previous_kernel();
  release_next_kernel();
  const int64_t begin = blockIdx.x * pass.chunk_items;
  visit_buckets(pass, begin, min(begin + pass.chunk_items, pass.length),
                [&](int64_t, uint32_t bucket) { atomicAdd(counts + bucket, 1); });
  __syncthreads();
  for (uint32_t bucket = threadIdx.x; bucket < pass.buckets; bucket += kThreads)
    pass.chunk_counts[blockIdx.x * pass.buckets + bucket] = counts[bucket];
}

// A block's tables in shared memory.
struct Tables {
  uint32_t* staged;   // [kTile]: the sorted tile, each id's bucket above its place in the tile
  int64_t* next;      // [buckets]: the position of the block's next id
  int64_t* offset;    // [buckets]: from the sorted tile to the result
  uint16_t* starts;   // [buckets]: in the sorted tile
  uint16_t* by_warp;  // [kWarps, buckets]: each warp's ids, and then those of the warps before it

  C10_HOST_DEVICE static uint32_t bytes(uint32_t buckets) {
    const uint32_t each = 2 * sizeof(int64_t) + (1 + kWarps) * sizeof(uint16_t);
    return at::round_up<uint32_t>(kTile * sizeof(uint32_t) + buckets * each, kVectorBytes);
  }

  __device__ explicit Tables(uint32_t buckets)
      : staged(zeroed_shared_memory<uint32_t>(bytes(buckets))),
        next(reinterpret_cast<int64_t*>(staged + kTile)),
        offset(next + buckets),
        starts(reinterpret_cast<uint16_t*>(offset + buckets)),
        by_warp(starts + buckets) {}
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

// Adds the ids of earlier chunks to `earlier`, and all others to `later`.
__device__ void count_around_chunk(const Pass& pass, int64_t* earlier, int64_t* later) {
  if (pass.chunk_counts == nullptr) {
    const int64_t begin = blockIdx.x * pass.chunk_items;
    return visit_buckets(pass, 0, pass.length, [&](int64_t index, uint32_t bucket) {
      atomicAdd(reinterpret_cast<uint32_t*>((index < begin ? earlier : later) + bucket), 1);
    });
  }
  // With few buckets, several threads share the chunks of each.
  const uint32_t sharers = max(kThreads / pass.buckets, 1u);
  for (uint32_t task = threadIdx.x; task < sharers * pass.buckets; task += kThreads) {
    constexpr int kBatch = 16;
    const uint32_t bucket = task % pass.buckets;
    unsigned long long before = 0, after = 0;
    for (uint32_t first = task / pass.buckets; first < gridDim.x; first += kBatch * sharers) {
      uint32_t counts[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const uint32_t chunk = first + i * sharers;
        counts[i] = chunk < gridDim.x ? pass.chunk_counts[chunk * pass.buckets + bucket] : 0;
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (first + i * sharers < blockIdx.x) {
          before += counts[i];
        } else {
          after += counts[i];
        }
      }
    }
    atomicAdd(reinterpret_cast<unsigned long long*>(earlier + bucket), before);
    atomicAdd(reinterpret_cast<unsigned long long*>(later + bucket), after);
  }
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
__device__ uint32_t peers_of(uint32_t bucket, uint32_t bits, bool present) {
  uint32_t peers = __ballot_sync(kAllLanes, present);
  for (uint32_t bit = 1; bit >> bits == 0; bit *= 2) {
    const uint32_t set = __ballot_sync(kAllLanes, bucket & bit);
    peers &= bucket & bit ? set : ~set;
  }
  return peers;
}

// `places` holds a bucket in its upper half, and gains the number of the warp's earlier ids in it.
__device__ void rank_within_warp(const Pass& pass, const Tile& tile, uint16_t* counts,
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

__device__ void place_tile(const Pass& pass, const Tile& tile, const Tables& tables,
                           uint32_t (&places)[kRounds]) {
  uint16_t* const warp_counts = tables.by_warp + threadIdx.x / kWarp * pass.buckets;
  rank_within_warp(pass, tile, warp_counts, places);
  __syncthreads();

  const auto count_over_warps = [&](uint32_t bucket) {
    uint32_t counts[kWarps], sum = 0;
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp)
      counts[warp] = tables.by_warp[warp * pass.buckets + bucket];
#pragma unroll
    for (int warp = 0; warp < kWarps; sum += counts[warp++])
      tables.by_warp[warp * pass.buckets + bucket] = sum;
    return sum;
  };
  scan_buckets<uint32_t>(pass.buckets, count_over_warps,
                         [&](uint32_t bucket, uint32_t own, uint32_t start) {
                           tables.starts[bucket] = start;
                           tables.offset[bucket] = tables.next[bucket] - start;
                           tables.next[bucket] += own;
                         });

  const auto origin = [&](uint32_t index) {
    return pass.earlier_order.data ? pass.earlier_order.at(tile.begin + index) : tile.begin + index;
  };
#pragma unroll
  for (uint32_t round = 0; round < kRounds; ++round) {
    const uint32_t own = round * kWarp + lane_in_warp(), bucket = places[round] >> 16;
    if (own >= tile.warp_count) break;
    const uint32_t sorted = tables.starts[bucket] + warp_counts[bucket] + (places[round] & 0xffff);
    tables.staged[sorted] = bucket << 16 | (tile.warp_first + own);
    if (pass.inverse.data)
      pass.inverse.store(origin(tile.warp_first + own), sorted + tables.offset[bucket]);
  }
  __syncthreads();

  // By way of shared memory, so that a bucket's ids are stored together.
  for (uint32_t sorted = threadIdx.x; sorted < tile.count; sorted += kThreads) {
    const uint32_t index = tables.staged[sorted] & 0xffff;
    const int64_t position = sorted + tables.offset[tables.staged[sorted] >> 16];
    pass.order.store(position, origin(index));
    if (pass.sorted_keys.data)
      pass.sorted_keys.store(position, pass.key(pass.ids.label_at(tile.begin + index)));
  }
  for (uint32_t bucket = lane_in_warp(); bucket < pass.buckets; bucket += kWarp)
    warp_counts[bucket] = 0;
  __syncwarp();
}

__global__ void __launch_bounds__(kThreads, 2) place_chunks(const __grid_constant__ Pass pass) {
  const Tables tables(pass.buckets);
  __syncthreads();
  await_previous_kernel();
  count_around_chunk(pass, tables.next, tables.offset);
  const int64_t begin = blockIdx.x * pass.chunk_items,
                end = min(begin + pass.chunk_items, pass.length);
  uint64_t loaded[kRounds];
  Tile(begin, end).load(pass, loaded);
  __syncthreads();
  scan_buckets<int64_t>(
      pass.buckets, [&](uint32_t bucket) { return tables.next[bucket] + tables.offset[bucket]; },
      [&](uint32_t bucket, int64_t own, int64_t start) {
        tables.next[bucket] += start;
        if (pass.ends.data && blockIdx.x == 0 && bucket < pass.size)
          pass.ends.store(bucket, start + own);
      });
  for (int64_t first = begin; first < end; first += kTile) {
    uint32_t places[kRounds];
#pragma unroll
    for (int round = 0; round < kRounds; ++round) places[round] = pass.bucket(loaded[round]) << 16;
    if (first + kTile < end) Tile(first + kTile, end).load(pass, loaded);
    place_tile(pass, Tile(first, end), tables, places);
  }
}

// After several passes, none of which knew all of a key.
__global__ void __launch_bounds__(kThreads)
    search_ends(const Indices sorted_keys, const int64_t length, const Indices ends,
                const int64_t size) {
  const int64_t value = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  await_previous_kernel();
  if (value >= size) return;
  int64_t low = 0, high = length;
  while (low < high) {
    const int64_t middle = (low + high) / 2;
    sorted_keys.at(middle) <= value ? low = middle + 1 : high = middle;
  }
  ends.store(value, low);
}

void run_pass(const Device& device, Pass pass) {
  const bool recounts = pass.length <= knob("RECOUNT", kMaxRecounted);
  // Every block reads every chunk's counts, which must be little beside its own work.
  const int64_t least = recounts ? knob("CHUNK1", 1024)
                                 : std::max<int64_t>(knob("CHUNK2", 2048), 8 * pass.buckets - 512);
  const int64_t even = at::ceil_div<int64_t>(pass.length, 2 * device.multiprocessors);
  pass.chunk_items = at::round_up<int64_t>(std::max(least, even), kThreads);
  const unsigned blocks = at::ceil_div(pass.length, pass.chunk_items);
  Scratch counts;
  if (!recounts) {
    const size_t bytes = at::round_up<size_t>(pass.buckets * sizeof(uint32_t), kVectorBytes);
    counts = allocate_scratch(blocks * bytes);
    pass.chunk_counts = reinterpret_cast<uint32_t*>(counts.get());
    launch<count_chunks>(device, {blocks, kThreads, bytes}, pass);
  }
  const bool chained = !recounts || pass.sorted_keys.data;
  launch<place_chunks>(device, {blocks, kThreads, Tables::bytes(pass.buckets), chained}, pass);
}

// Least significant digit first. `whole` is the single pass that would have done it all.
void run_passes(const Device& device, const Pass& whole) {
  const auto allocate = [&](int64_t largest) {
    const bool wide = largest > INT32_MAX;
    const Scratch memory = allocate_scratch(whole.length * (wide ? 8 : 4));
    return std::pair(memory, Indices{memory.get(), wide});
  };
  const auto spare_order = allocate(whole.length);
  const std::pair<Scratch, Indices> keys[] = {allocate(whole.size), allocate(whole.size)};
  const int passes = at::ceil_div<int>(whole.bits, kDigitBits);
  Pass pass = whole;
  pass.bits = at::ceil_div<int>(whole.bits, passes);
  pass.buckets = 1 << pass.bits;
  pass.ends = {};
  for (int left = passes - 1; left >= 0; --left, pass.shift += pass.bits) {
    pass.order = left % 2 ? spare_order.second : whole.order;
    pass.inverse = left == 0 ? whole.inverse : Indices{};
    pass.sorted_keys = keys[left % 2].second;
    run_pass(device, pass);
    pass.earlier_order = pass.order;
    pass.ids =
        ItemReader({pass.sorted_keys.data, pass.sorted_keys.wide ? c10::kLong : c10::kInt, 0, 1});
  }
  const unsigned blocks = at::ceil_div<uint64_t>(whole.size, kThreads);
  launch<search_ends>(device, {blocks, kThreads}, pass.sorted_keys, whole.length, whole.ends,
                      whole.size);
}

}  // namespace

void run(const CountingSortArgs& args) {
  const Device& device = current_device();
  const bool wide = args.dtype == c10::kLong;
  Pass pass{ItemReader(args.ids), {}, {args.ends, wide}, {args.order, wide}, {args.inverse, wide}};
  pass.length = args.length;
  pass.size = args.size;
  pass.bits = c10::llvm::Log2_64_Ceil(args.size + 1);
  pass.buckets = args.size + 1;
  constexpr int kStaticBytes = 1024;
  const bool fits = args.size < kBucketsEach * kThreads &&
                    Tables::bytes(pass.buckets) + kStaticBytes <= device.shared_bytes;
  fits ? run_pass(device, pass) : run_passes(device, pass);
}

}  // namespace trt_ops::gpu
