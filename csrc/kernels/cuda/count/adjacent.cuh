#pragma once

#include "kernels/cuda/count/plan.h"
#include "kernels/cuda/pack.cuh"

namespace trt_ops::gpu {

// One instruction for a byte, where the compiler would shift and mask.
template <class Id, int N>
__device__ auto element(const Pack<Id, N>& pack, int i) {
  if constexpr (sizeof(Id) > 1) {
    return pack.value[i];
  } else {
    return __byte_perm(from_bits<Pack<uint32_t, N / 4>>(pack).value[i / 4], 0, 0x4440 + i % 4);
  }
}

// Deals adjacent ids at any alignment out to `threads` threads, 16 bytes at a time. `visit` gets
// each with its partner from one other array, if there is one. That is aligned as `ids` is.
template <class Visitor, class Id, class... Other>
__device__ void visit_adjacent(int64_t length, uint32_t thread, uint32_t threads, Visitor visit,
                               const Id* ids, const Other*... others) {
  constexpr int kWidth = kVectorBytes / sizeof(Id), kArrays = 1 + sizeof...(others);
  static_assert(kArrays <= 2);
  const uint32_t lead = min(static_cast<uint64_t>(length),
                            -reinterpret_cast<uintptr_t>(ids) % kVectorBytes / sizeof(Id));
  const uint32_t edges = lead + static_cast<uint32_t>(length - lead) % kWidth;
  const Id* const end = ids + length - (edges - lead);
  const size_t step = size_t{threads} * kWidth;
  constexpr int kLoads = kAdjacentLoads / kArrays;
  for (const Id* at = ids + lead + size_t{thread} * kWidth; at < end; at += kLoads * step) {
    Pack<Id, kWidth> packs[kLoads], partners[kLoads];
#pragma unroll
    for (int p = 0; p < kLoads; ++p) {
      if (at + p * step >= end) continue;
      packs[p] = load_past_l1<kWidth>(at + p * step);
      ((partners[p] = load_past_l1<kWidth>(others + (at + p * step - ids))), ...);
    }
#pragma unroll
    for (int p = 0; p < kLoads; ++p) {
      if (at + p * step >= end) continue;
#pragma unroll
      for (int i = 0; i < kWidth; ++i)
        visit(element(packs[p], i), (void(others), element(partners[p], i))...);
    }
  }
#pragma unroll 1
  for (uint32_t i = thread; i < edges; i += threads) {
    const int64_t index = i < lead ? i : end - ids + (i - lead);
    visit(__ldcg(ids + index), __ldcg(others + index)...);
  }
}

}  // namespace trt_ops::gpu
