// Strategy::kBytes. With a byte for each bin, shared memory holds a language model's vocabulary,
// and the blocks' tables are so small that adding them up beats flushing them with atomics.
#include "kernels/cuda/count/launchers.cuh"
#include "kernels/cuda/count/packed_items.cuh"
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
  uint32_t parts, vectors;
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

// A block counts one part of one row, and writes out its table.
template <class Source>
__global__ void __launch_bounds__(kMaxThreads, 1)
    count_bytes(const __grid_constant__ Source source, const Count count, const Slab slab,
                const Tables tables, const bool follows_zeroing) {
  const uint32_t part = blockIdx.x, row = blockIdx.y;
  uint32_t* const words = zeroed_shared_memory<uint32_t>(slab.bins);
  __syncthreads();
  if (!follows_zeroing) await_previous_kernel();
  release_next_kernel();

  // A thread holds on to a key for as long as it repeats, which spares one bin most of its carries.
  uint32_t held = slab.bins, items = 0;
  const auto take = [&](uint32_t key) {
    if (key != held) {
      if (held != slab.bins) {
        const uint32_t shift = held % 4 * 8,
                       before = atomicAdd(words + held / 4, items % 256 << shift);
        if ((before >> shift & UINT8_MAX) + items > UINT8_MAX)
          repair(count, row * slab.bins, held, slab.bins, before, items);
      }
      held = key, items = 0;
    }
    ++items;
  };
  source.visit_keys(row, part * kMaxThreads + threadIdx.x, tables.parts * kMaxThreads, slab, take);
  take(slab.bins);
  __syncthreads();

  await_previous_kernel();
  uint4* const table = tables.data + (row * tables.parts + part) * tables.vectors;
#pragma unroll 4
  for (uint32_t i = threadIdx.x; i < tables.vectors; i += kMaxThreads)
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
  const Tables tables{reinterpret_cast<uint4*>(scratch.get()), parts, vectors};
  const auto start = [&](const auto& source) {
    launch<count_bytes<std::decay_t<decltype(source)>>>(
        device, {dim3(parts, rows), kMaxThreads, plan.shared_bytes}, source, count,
        Slab{window.first_bin, window.bins}, tables, follows_zeroing);
  };
  if (c10::elementSize(window.items.ids.dtype) == sizeof(uint32_t)) {
    start(PackedItems<uint32_t, false>(window.items));
  } else {
    start(PackedItems<uint64_t, false>(window.items));
  }
  const dim3 grid(at::ceil_div<uint32_t>(tables.vectors, kColumns), rows);
  launch<add_tables>(device, {grid, dim3(kColumns, kReaders)}, tables, count, window.bins);
}

}  // namespace trt_ops::gpu
