// Strategy::kBytes. With a byte for each bin, shared memory holds a language model's vocabulary,
// and the blocks' tables are so small that adding them up beats flushing them with atomics.
#include "kernels/cuda/count/launchers.cuh"
#include "kernels/cuda/count/sources.cuh"
#include "kernels/cuda/count/zeroing.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/runtime/scratch.h"

namespace trt_ops::gpu {
namespace {

constexpr int kColumns = 32, kReaders = 16;  // vectors that a block adds up, and threads for each
constexpr int kLoads = 9;                    // of each of them, at once
static_assert(kReaders == kVectorBytes && kMaxByteTables * UINT8_MAX <= UINT16_MAX);

// [rows, parts, vectors]
struct Tables {
  uint4* data;
  uint32_t parts, vectors, slab_bins;
};

// Four bins share a word, so one that wraps around spills a 1 into the next, which may wrap in
// turn. The totals make up for both. `before` is the word before the addition.
__device__ __noinline__ void repair(Count count, uint32_t first_cell, uint32_t key, uint32_t bins,
                                    uint32_t before, uint32_t items) {
  const auto byte = [&] { return before >> key % 4 * 8 & UINT8_MAX; };
  await_previous_kernel();
  count.adjust(first_cell + key, (byte() + items) / 256 * 256);
  for (bool spills = byte() + items % 256 > UINT8_MAX; spills && ++key % 4 != 0 && key < bins;) {
    spills = byte() == UINT8_MAX;
    count.adjust(first_cell + key, spills ? 255 : -1);
  }
}

// A block counts one part of one row into one slab, and writes out its table.
template <class Source>
__global__ void __launch_bounds__(kMaxThreads, 1)
    count_bytes(const __grid_constant__ Source source, const Count count, const Slab whole,
                const Tables tables, const int32_t tile, const bool follows_zeroing) {
  // Neighbouring blocks read the same items, for different slabs.
  const uint32_t slab_begin = blockIdx.x * tables.slab_bins, part = blockIdx.y, row = blockIdx.z;
  const Slab slab{whole.first + slab_begin, min(tables.slab_bins, whole.bins - slab_begin)};
  const uint32_t first_cell = row * whole.bins + slab_begin;
  uint32_t* const words = zeroed_shared_memory<uint32_t>(slab.bins);
  __syncthreads();
  if (!follows_zeroing) await_previous_kernel();
  release_next_kernel();

  Pooler pooler(count, [&](uint32_t key, uint32_t items, bool) {
    const uint32_t shift = key % 4 * 8, before = atomicAdd(words + key / 4, items % 256 << shift);
    const uint32_t sum = (before >> shift & UINT8_MAX) + items;
    if (sum > UINT8_MAX) repair(count, first_cell, key, slab.bins, before, items);
  });
  visit_part(source, row, part, tables.parts, {threadIdx.x, kMaxThreads, tile}, slab,
             [&](int, uint32_t key, double) { pooler.take(key < slab.bins, key, 1); });
  pooler.finish();
  __syncthreads();

  await_previous_kernel();
  uint4* const table =
      tables.data + (row * tables.parts + part) * tables.vectors + slab_begin / kVectorBytes;
#pragma unroll 4
  for (uint32_t i = threadIdx.x; i * kVectorBytes < slab.bins; i += kMaxThreads)
    table[i] = reinterpret_cast<uint4*>(words)[i];
}

// A block adds up a few columns of one row's tables, two bins to a word.
__global__ void __launch_bounds__(kColumns* kReaders)
    add_tables(const Tables tables, const Count count, const uint32_t bins) {
  __shared__ uint32_t pairs[8][kColumns + 4];
  const uint32_t column = blockIdx.x * kColumns + threadIdx.x, row = blockIdx.y;
  if (threadIdx.y < 8) pairs[threadIdx.y][threadIdx.x] = 0;
  __syncthreads();
  await_previous_kernel();

  const uint4* const first = tables.data + uint64_t{row} * tables.parts * tables.vectors + column;
  uint32_t sums[8] = {};
  for (uint32_t part = threadIdx.y; part < tables.parts; part += kLoads * kReaders) {
    uint4 loaded[kLoads] = {};
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      if (part + i * kReaders < tables.parts && column < tables.vectors)
        loaded[i] = __ldcg(first + (part + i * kReaders) * tables.vectors);
    }
#pragma unroll
    for (int i = 0; i < 8 * kLoads; ++i) {
      const uint32_t word = from_bits<Pack<uint32_t, 4>>(loaded[i / 8]).value[i / 2 % 4];
      sums[i % 8] += __byte_perm(word, 0, i % 2 ? 0x4342 : 0x4140);
    }
  }
#pragma unroll
  for (int i = 0; i < 8; ++i) atomicAdd(&pairs[i][threadIdx.x], sums[i]);
  __syncthreads();

  const uint32_t own = thread_in_block(), bin = blockIdx.x * kColumns * kVectorBytes + own;
  const uint32_t pair = pairs[own / 2 % 8][own / kVectorBytes];
  if (bin < bins) count.flush(row * bins + bin, own % 2 ? pair >> 16 : pair & UINT16_MAX);
}

}  // namespace

void count_in_bytes(const Device& device, const Plan& plan, const Window& window,
                    const Count& count, bool follows_zeroing) {
  const uint32_t rows = window.items.rows, parts = plan.parts;
  const uint32_t vectors = at::ceil_div<uint32_t>(window.bins, kVectorBytes);
  const Scratch scratch = allocate_scratch(size_t{rows} * parts * vectors * kVectorBytes);
  const Tables tables{reinterpret_cast<uint4*>(scratch.get()), parts, vectors,
                      static_cast<uint32_t>(plan.slab_bins)};
  const dim3 blocks(at::ceil_div(window.bins, tables.slab_bins), parts, rows);
  visit_source<false>(window, [&](const auto& source) {
    using Source = std::decay_t<decltype(source)>;
    launch<count_bytes<Source>>(device, {blocks, kMaxThreads, plan.shared_bytes}, source, count,
                                Slab{window.first_bin, window.bins}, tables,
                                tile_items(window.items.length, parts, kMaxThreads, Source::kItems),
                                follows_zeroing);
  });
  const dim3 grid(at::ceil_div<uint32_t>(tables.vectors, kColumns), rows);
  launch<add_tables>(device, {grid, dim3(kColumns, kReaders)}, tables, count, window.bins);
}

}  // namespace trt_ops::gpu
