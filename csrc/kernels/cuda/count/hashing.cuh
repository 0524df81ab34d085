// Tables with a slot only for the keys that turn up. A slot's owner is its key plus one, or zero.
#pragma once

#include <cstdint>

namespace trt_ops::gpu {

__device__ inline uint32_t hash_slot(uint32_t key, int slots_log2) {
  constexpr uint32_t kGoldenRatio = 0x9e3779b1;
  return key * kGoldenRatio >> (32 - slots_log2);
}

// Whether the slot is this key's: the first key to reach a free slot owns it.
__device__ inline bool claim_slot(uint32_t* owner, uint32_t key) {
  const uint32_t before = atomicCAS(owner, 0, key + 1);
  return before == 0 || before == key + 1;
}

// The same in shared memory, where a look costs far less than a compare-and-swap.
__device__ inline bool claim_shared_slot(uint32_t* owner, uint32_t key) {
  const uint32_t seen = *static_cast<volatile uint32_t*>(owner);
  return seen == 0 ? claim_slot(owner, key) : seen == key + 1;
}

// For a table that cannot fill up.
__device__ inline uint32_t find_slot(uint32_t* owners, uint32_t key, int slots_log2) {
  uint32_t slot = hash_slot(key, slots_log2);
  while (!claim_slot(owners + slot, key)) slot = (slot + 1) & ((1 << slots_log2) - 1);
  return slot;
}

}  // namespace trt_ops::gpu
