// Hands the counting loops their items as plain arrays. Dense int32 and int64 ids, and dense
// float32 and float64 weights, are read where they lie. All others are converted a block at a time.
#pragma once

#include "kernels/cpu/count_problem.h"

namespace trt_ops::cpu {

// The bins that one pass over the items counts.
struct Slab {
  uint64_t first;
  uint32_t bins;
};

// The weights of a plain count.
struct Ones {
  int operator[](int64_t) const { return 1; }
  Ones operator+(int64_t) const { return {}; }
};

template <class T>
const T* address_of(const PerItem& operand, int64_t row, int64_t item) {
  return reinterpret_cast<const T*>(operand.data) + row * operand.row_stride +
         item * operand.stride;
}

// Calls `use(i, element)` for `count` elements of a row, from `begin` on.
template <class T, class Use>
void for_each_element(const PerItem& operand, int64_t row, int64_t begin, int64_t count, Use use) {
  const int64_t stride = operand.stride;
  const T* const in = address_of<T>(operand, row, begin);
  if (stride == 1) {
    // The hardware's prefetcher falls idle while a block is being counted.
    for (int64_t i = 0; i < std::min(count, kBlockItems); i += 64 / sizeof(T)) {
      __builtin_prefetch(in + 2 * kBlockItems + i);
    }
    for (int64_t i = 0; i < count; ++i) use(i, in[i]);
  } else {
    for (int64_t i = 0; i < count; ++i) use(i, in[i * stride]);
  }
}

// These convert up to a block. A key is a bin counted from the slab's first, or else `slab.bins`.
void convert_to_keys(const CountProblem& problem, int64_t row, int64_t begin, int64_t count,
                     Slab slab, int32_t* __restrict keys);
void convert_weights(const PerItem& weights, int64_t row, int64_t begin, int64_t count,
                     double* __restrict converted);

// Calls `use(keys, weights, count)` for each block of a row's items [begin, end). An item whose key
// is not in [0, slab.bins) is to be left out. `Total` is an integer type if there are no weights.
template <class Total, class Use>
void for_each_block(const CountProblem& problem, int64_t row, int64_t begin, int64_t end, Slab slab,
                    Use use) {
  const PerItem &ids = problem.items.ids, &weights = problem.items.weights;
  const bool ids_are_keys = problem.items.predictions.data == nullptr &&
                            problem.short_row_bins == 0 && problem.first_bin + slab.first == 0;
  const auto is_dense = [](const PerItem& operand, c10::ScalarType dtype) {
    return operand.dtype == dtype && operand.stride == 1;
  };
  alignas(64) int32_t keys[kBlockItems];
  alignas(64) double converted[kBlockItems];
  for (; begin < end; begin += kBlockItems) {
    const int64_t count = std::min(kBlockItems, end - begin);
    const auto use_keys = [&](const auto* block_keys) {
      if constexpr (std::is_integral_v<Total>) {
        use(block_keys, Ones{}, count);
      } else if (std::is_same_v<Total, float> || is_dense(weights, c10::kFloat)) {
        use(block_keys, address_of<float>(weights, row, begin), count);
      } else if constexpr (std::is_same_v<Total, double>) {
        const bool in_place = is_dense(weights, c10::kDouble);
        if (!in_place) convert_weights(weights, row, begin, count, converted);
        use(block_keys, in_place ? address_of<double>(weights, row, begin) : converted, count);
      }
    };
    if (ids_are_keys && is_dense(ids, c10::kLong)) {
      use_keys(address_of<int64_t>(ids, row, begin));
    } else {
      const bool in_place = ids_are_keys && is_dense(ids, c10::kInt);
      if (!in_place) convert_to_keys(problem, row, begin, count, slab, keys);
      use_keys(in_place ? address_of<int32_t>(ids, row, begin) : keys);
    }
  }
}

inline constexpr int kRunItems = 16;

// Whether `kRunItems` keys are equal. Adding those one by one, each would wait for the last's
// store.
template <class Key>
bool is_run(const Key* keys) {
  // A few probes turn most keys away, with one branch that is easy to predict.
  const Key first = keys[0];
  if (C10_LIKELY((keys[5] ^ first) | (keys[10] ^ first) | (keys[15] ^ first))) return false;
  Key differences = 0;
  for (int i = 0; i < kRunItems; ++i) differences |= keys[i] ^ first;
  return differences == 0;
}

template <class Total, class Weights>
Total total_of_run(Weights weights) {
  Total sums[4] = {};
  for (int i = 0; i < kRunItems; ++i) sums[i % 4] += weights[i];
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

// Calls `add_run(i)` for runs that start at item i, and `add(i, lane)` for all other items.
// Neighbouring items have different lanes, below `kRunItems`.
template <class Key, class AddRun, class Add>
void for_each_run_or_item(const Key* keys, int64_t count, AddRun add_run, Add add) {
  int64_t i = 0;
  for (; i + kRunItems <= count; i += kRunItems) {
    if (is_run(keys + i)) {
      add_run(i);
      continue;
    }
#pragma GCC unroll 16
    for (int lane = 0; lane < kRunItems; ++lane) add(i + lane, lane);
  }
  for (; i < count; ++i) add(i, i % kRunItems);
}

}  // namespace trt_ops::cpu
