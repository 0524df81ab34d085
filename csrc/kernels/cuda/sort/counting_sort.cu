// counting_sort. Each block counts a chunk of the ids, learns from all the counts where its own go,
// and then places them. More values than one digit holds take a pass for each digit.
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>

#include "kernels/cuda/runtime/scratch.h"
#include "kernels/cuda/sort/place.cuh"
#include "kernels/kernels.h"

namespace trt_ops::gpu {
namespace {

using namespace sorting;

constexpr int kDigitBits = 9;
// Up to this many ids, comparing each with all is quickest. A key and its index then share 32 bits.
constexpr int kIndexBits = 11, kMaxCompared = 1 << kIndexBits, kMaxComparedSize = 1 << 14;
// Up to here each block counts all the ids itself, which saves two launches.
constexpr int64_t kMaxRecounted = 1 << 14;
// From here on two blocks share an SM, and a chunk goes by way of shared memory.
constexpr int64_t kMinSharedLength = 300'000, kMaxUnstagedItems = 2048;
constexpr int kChunksInGroup = 9, kMaxChunks = kChunksInGroup * kWarp - 1;
constexpr int kComparingThreads = 1024, kComparedAtOnce = 4 * kWarp;

// A warp finds one id's position, or one value's end, as the number of ids that come before it.
__global__ void __launch_bounds__(kComparingThreads)
    compare_all(const __grid_constant__ Pass pass) {
  __shared__ uint4 vectors[kMaxCompared / 4];
  uint32_t* const ranks = reinterpret_cast<uint32_t*>(vectors);
  const uint32_t length = pass.length, padded = at::round_up<uint32_t>(length, kComparedAtOnce);
  uint64_t loaded[kMaxCompared / kComparingThreads];
  await_previous_kernel();
  pass.ids.load(0, 0, length, threadIdx.x, kComparingThreads, loaded);
#pragma unroll
  for (uint32_t k = 0; k < kMaxCompared / kComparingThreads; ++k) {
    const uint32_t index = threadIdx.x + k * kComparingThreads;
    if (index < padded)
      ranks[index] =
          index < length ? pass.key(pass.ids.label(loaded[k])) << kIndexBits | index : ~0u;
  }
  __syncthreads();

  const uint32_t task = (blockIdx.x * kComparingThreads + threadIdx.x) / kWarp,
                 value = task - length;
  if (task >= length + pass.size) return;
  const uint32_t bound = task < length ? ranks[task] : (value + 1) << kIndexBits;
  uint32_t before = 0;
#pragma unroll 4
  for (uint32_t i = lane_in_warp(); i < padded / 4; i += kWarp) {
    const uint4 four = vectors[i];
    before += (four.x < bound) + (four.y < bound) + (four.z < bound) + (four.w < bound);
  }
  cub::WarpReduce<uint32_t>::TempStorage unused;  // a whole warp adds by shuffles
  before = cub::WarpReduce<uint32_t>(unused).Sum(before);
  if (lane_in_warp() > 0) return;
  if (task >= length) return pass.ends.store(value, before);
  pass.inverse.store(task, before);
  pass.order.store(before, task);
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

// A block takes a bucket for each of its warps. Neighbouring threads read neighbouring buckets, in
// 32 groups of chunks, and a warp then scans one bucket's groups.
__global__ void __launch_bounds__(kThreads) scan_chunks(const __grid_constant__ Pass pass) {
  __shared__ int64_t groups[kWarps][kWarp + 1];
  const uint32_t column = threadIdx.x % kWarps, group = threadIdx.x / kWarps;
  const uint32_t bucket = blockIdx.x * kWarps + column, each = pass.chunks / kWarp + 1;
  int64_t* const first = pass.chunk_counts + group * each * pass.buckets + bucket;
  const auto is_before = [&](uint32_t i, uint32_t end) {
    return bucket < pass.buckets && i < each && group * each + i < end;
  };
  await_previous_kernel();
  release_next_kernel();
  int64_t counts[kChunksInGroup], sum = 0;
#pragma unroll
  for (int i = 0; i < kChunksInGroup; ++i)
    counts[i] = is_before(i, pass.chunks) ? first[i * pass.buckets] : 0;
#pragma unroll
  for (const int64_t count : counts) sum += count;
  groups[column][group] = sum;
  __syncthreads();
  int64_t& own = groups[threadIdx.x / kWarp][lane_in_warp()];
  cub::WarpScan<int64_t>::TempStorage unused;  // a whole warp scans by shuffles
  cub::WarpScan<int64_t>(unused).ExclusiveSum(own, own);
  __syncthreads();
  sum = groups[column][group];
#pragma unroll
  for (int i = 0; i < kChunksInGroup; sum += counts[i++]) {
    if (is_before(i, pass.chunks + 1)) first[i * pass.buckets] = sum;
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

template <bool Stages, class Position>
void place(const Device& device, const Pass& pass) {
  const bool chained = pass.chunk_counts || pass.sorted_keys.data;
  launch<place_chunks<Stages, Position>>(
      device, {pass.chunks, kThreads, Tables<Position>::bytes(pass.buckets), chained}, pass);
}

void run_pass(const Device& device, Pass pass) {
  const bool recounts = pass.length <= kMaxRecounted;
  const int64_t most_chunks =
      std::min<int>((pass.length > kMinSharedLength ? 2 : 1) * device.multiprocessors, kMaxChunks);
  pass.chunk_items = at::round_up<int64_t>(at::ceil_div(pass.length, most_chunks), kThreads);
  pass.chunks = at::ceil_div(pass.length, pass.chunk_items);
  Scratch counts;
  if (!recounts) {
    counts = allocate_scratch(pass.buckets * (pass.chunks + 1) * sizeof(int64_t));
    pass.chunk_counts = reinterpret_cast<int64_t*>(counts.get());
    const size_t bytes = at::round_up<size_t>(pass.buckets * sizeof(uint32_t), kVectorBytes);
    launch<count_chunks>(device, {pass.chunks, kThreads, bytes}, pass);
    launch<scan_chunks>(device, {at::ceil_div<uint32_t>(pass.buckets, kWarps), kThreads}, pass);
  }
  if (pass.length > UINT32_MAX) return place<true, uint64_t>(device, pass);
  if (pass.chunk_items > kMaxUnstagedItems) return place<true, uint32_t>(device, pass);
  place<false, uint32_t>(device, pass);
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
  if (args.length <= kMaxCompared && args.size <= kMaxComparedSize) {
    const unsigned blocks =
        at::ceil_div<int64_t>(args.length + args.size, kComparingThreads / kWarp);
    return launch<compare_all>(device, Launch::alone(blocks, kComparingThreads), pass);
  }
  constexpr int kStaticBytes = 1024;
  const bool fits = args.size < kBucketsEach * kThreads &&
                    Tables<uint64_t>::bytes(pass.buckets) + kStaticBytes <= device.shared_bytes;
  fits ? run_pass(device, pass) : run_passes(device, pass);
}

}  // namespace trt_ops::gpu
