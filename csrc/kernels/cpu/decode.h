// Turns items of any dtype and stride into blocks of 32-bit keys and float64 weights.
#pragma once

#include <array>

#include "kernels/count.h"
#include "kernels/cpu/isa.h"

namespace trt_ops::cpu {

inline constexpr int64_t kBlock = 256;

// Calls `use(i, element)` for `count` elements of a row, from `begin` on.
template <class T, class Use>
void for_each(const PerItem& column, int64_t row, int64_t begin, int64_t count, Use use) {
  const int64_t stride = column.stride;
  const T* in = reinterpret_cast<const T*>(column.data) + row * column.row_stride + begin * stride;
  if (stride == 1) {
    // The hardware's prefetcher falls idle while a block is being counted.
    for (int64_t i = 0; i < std::min(count, kBlock); i += 64 / sizeof(T))
      __builtin_prefetch(in + 2 * kBlock + i);
    for (int64_t i = 0; i < count; ++i) use(i, in[i]);
  } else {
    for (int64_t i = 0; i < count; ++i) use(i, in[i * stride]);
  }
}

template <class Use>
void for_each_id(const PerItem& column, int64_t row, int64_t begin, int64_t count, Use use) {
  visit_id_type(column.dtype,
                [&](auto tag) { for_each<TRT_OPS_TYPE_OF(tag)>(column, row, begin, count, use); });
}

struct Slab {
  uint64_t first;
  uint32_t bins;
};

// The arguments, in which a row may stand for several short ones laid end to end.
struct Problem : CountArgs {
  explicit Problem(const CountArgs& args) : CountArgs(args) {}

  // Takes `groups` x `group` adjoining rows from `first_row` on. A group must fit one block.
  Problem(const CountArgs& args, int64_t first_row, int64_t groups, int64_t group)
      : CountArgs(args), short_row_bins(args.bins) {
    for (int64_t row = 0; row < group; ++row) {
      std::fill_n(&first_bins[row * items.length], items.length, row * bins);
    }
    items.skip_rows(first_row);
    for (PerItem* column : {&items.ids, &items.predictions, &items.weights}) {
      column->row_stride *= group;
    }
    out.data += first_row * bins * c10::elementSize(out.dtype);
    items.rows = groups;
    items.length *= group;
    bins *= group;
  }

  uint32_t short_row_bins = 0;
  std::array<uint32_t, kBlock> first_bins;  // of each item's short row
};

// Items outside the slab get the key `slab.bins`, a spare cell, so that counting does not branch.
inline void decode(const Items& items, int64_t row, int64_t begin, int64_t count, Slab slab,
                   uint32_t* __restrict keys, double* __restrict weights) {
  with_best_isa([&](auto) {
    const auto key = [=](uint64_t bin) { return std::min<uint64_t>(bin - slab.first, slab.bins); };
    if (items.predictions.data != nullptr) {
      uint64_t targets[kBlock];
      for_each_id(items.ids, row, begin, count, [&](int64_t i, auto id) { targets[i] = id; });
      for_each_id(items.predictions, row, begin, count,
                  [&](int64_t i, auto id) { keys[i] = key(items.pair_bin(targets[i], id)); });
    } else if (slab.first == 0) {
      for_each_id(items.ids, row, begin, count, [=](int64_t i, auto id) {
        // In the narrowest lanes that hold the id.
        keys[i] = std::min<std::make_unsigned_t<decltype(id + 0)>>(id, slab.bins);
      });
    } else {
      for_each_id(items.ids, row, begin, count, [=](int64_t i, auto id) { keys[i] = key(id); });
    }
    if (items.weights.data == nullptr) return;
    visit_weight_type(items.weights.dtype, [&](auto tag) {
      for_each<TRT_OPS_TYPE_OF(tag)>(items.weights, row, begin, count,
                                     [=](int64_t i, auto weight) { weights[i] = weight; });
    });
  });
}

// Calls `use(keys, weights, count)` for each block of a row's items [begin, end).
template <class Use>
void for_each_block(const Problem& problem, int64_t row, int64_t begin, int64_t end, Slab slab,
                    Use use) {
  alignas(64) uint32_t keys[kBlock];
  alignas(64) double weights[kBlock];
  const uint32_t short_bins = problem.short_row_bins;
  const Slab ids{problem.first_bin + slab.first, short_bins > 0 ? short_bins : slab.bins};
  for (; begin < end; begin += kBlock) {
    const int64_t count = std::min(kBlock, end - begin);
    decode(problem.items, row, begin, count, ids, keys, weights);
    if (short_bins > 0) {
      for (int64_t i = 0; i < count; ++i) {
        const uint32_t key = keys[i] + problem.first_bins[i];
        keys[i] = keys[i] < short_bins ? key : slab.bins;
      }
    }
    use(keys, weights, count);
  }
}

}  // namespace trt_ops::cpu
