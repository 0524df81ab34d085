// Hands the counting loops their items as plain arrays. Dense int32 and int64 ids, and dense
// float32 and float64 weights, are read where they lie. All others are converted a block at a time.
#pragma once

#include "kernels/cpu/count_problem.h"
#include "kernels/cpu/elements.h"

namespace trt_ops::cpu {

// This many items may well be in cache, where prefetching only costs time.
inline constexpr int64_t kMaxCachedItems = 1 << 16;

// The bins that one pass over the items counts.
struct Slab {
  uint64_t first;
  uint32_t bins;
};

// The weights of a plain count.
struct Ones {
  int operator[](int64_t) const { return 1; }
};

// A key is a bin, counted from the slab's first. An item whose key is no bin is left out.
template <class Key, class Weights>
struct Block {
  const Key* keys;
  Weights weights;
  int64_t count;
  const char* next_ids;  // of the block after this one, or null for no prefetching
  int64_t id_step_bytes;

  // The key, or a spare cell for an item that is left out. Only converted keys are unsigned.
  uint64_t cell(int64_t i, uint64_t bins) const {
    return std::is_unsigned_v<Key> ? keys[i] : std::min<uint64_t>(keys[i], bins);
  }

  // Asks for 16 items of the next block. Without this, long rows take twice as long.
  void prefetch(int64_t first) const {
    if (next_ids == nullptr) return;
    if constexpr (std::is_unsigned_v<Key>) {
      __builtin_prefetch(next_ids + first * id_step_bytes);
      __builtin_prefetch(next_ids + (first + 8) * id_step_bytes);
    } else {
      prefetch_elements(keys + kBlockItems + first, 16);
    }
    if constexpr (std::is_pointer_v<Weights>) prefetch_elements(weights + kBlockItems + first, 16);
  }
};

// These convert up to a block. An item that is left out gets the key of a spare cell.
void convert_to_keys(const CountProblem& problem, int64_t row, int64_t begin, int64_t count,
                     Slab slab, uint32_t* __restrict keys);
void convert_weights(const PerItem& weights, int64_t row, int64_t begin, int64_t count,
                     double* __restrict converted);

// Calls `use(block)` for each block of a row's items [begin, end). `Total` is an integer type if
// there are no weights, and float only if they are dense float32.
template <class Total, class Use>
void for_each_block(const CountProblem& problem, int64_t row, int64_t begin, int64_t end, Slab slab,
                    Use use) {
  const PerItem &ids = problem.items.ids, &weights = problem.items.weights;
  const bool ids_are_keys = problem.items.predictions.data == nullptr &&
                            problem.short_row_bins == 0 && problem.first_bin + slab.first == 0;
  const int64_t id_bytes = c10::elementSize(ids.dtype), id_step_bytes = ids.stride * id_bytes;
  const char* const row_ids = ids.data + row * ids.row_stride * id_bytes;
  const bool prefetches = problem.items.rows * problem.items.length > kMaxCachedItems;
  alignas(64) uint32_t converted_keys[kBlockItems];
  alignas(64) double converted_weights[kBlockItems];
  for (; begin < end; begin += kBlockItems) {
    const int64_t count = std::min(kBlockItems, end - begin);
    const auto use_keys = [&](const auto* keys) {
      using Key = std::decay_t<decltype(*keys)>;
      const auto use_weights = [&](auto values) {
        const char* const next_ids =
            prefetches ? row_ids + (begin + kBlockItems) * id_step_bytes : nullptr;
        use(Block<Key, decltype(values)>{keys, values, count, next_ids, id_step_bytes});
      };
      if constexpr (std::is_integral_v<Total>) {
        use_weights(Ones{});
      } else if (std::is_same_v<Total, float> || is_dense(weights, c10::kFloat)) {
        use_weights(address_of<float>(weights, row, begin));
      } else if constexpr (std::is_same_v<Total, double>) {
        const bool in_place = is_dense(weights, c10::kDouble);
        if (!in_place) convert_weights(weights, row, begin, count, converted_weights);
        use_weights(in_place ? address_of<double>(weights, row, begin) : converted_weights);
      }
    };
    if (ids_are_keys && is_dense(ids, c10::kLong)) {
      use_keys(address_of<int64_t>(ids, row, begin));
    } else if (ids_are_keys && is_dense(ids, c10::kInt)) {
      use_keys(address_of<int32_t>(ids, row, begin));
    } else {
      convert_to_keys(problem, row, begin, count, slab, converted_keys);
      use_keys(converted_keys);
    }
  }
}

}  // namespace trt_ops::cpu
