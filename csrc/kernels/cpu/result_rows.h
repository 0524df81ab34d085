// What the strategies that add in the result itself have in common.
#pragma once

#include <ATen/Parallel.h>
#include <ATen/ceil_div.h>

#include <cstring>

#include "kernels/cpu/add_block.h"

namespace trt_ops::cpu {

template <class Total>
struct ResultRow {
  Total* totals;
  uint64_t bins;
  Total* spares;  // for the items that are left out, one per lane

  bool has_bin(uint64_t key) const { return key < bins; }

  Total& total_for(uint64_t key, int lane) const {
    // As integers and with even odds, so that compilers select: padded ids would defeat a branch.
    const uintptr_t own = reinterpret_cast<uintptr_t>(totals) + key * sizeof(Total);
    const uintptr_t spare = reinterpret_cast<uintptr_t>(spares + lane);
    const bool counted = __builtin_expect_with_probability(has_bin(key), true, 0.5);
    return *reinterpret_cast<Total*>(counted ? own : spare);
  }
};

// Each thread calls `make_adder()` once, and then `adder(row, result_row)` for each of its rows.
// The row is zero by then, unless the problem accumulates.
template <class Total, class MakeAdder>
void for_each_result_row(const CountProblem& problem, MakeAdder make_adder) {
  const int64_t rows = problem.items.rows, bins = problem.bins;
  Total* const out = reinterpret_cast<Total*>(problem.out.data);
  const auto zero = [&](int64_t begin, int64_t end) {
    if (!problem.out.accumulate) std::memset(out + begin, 0, (end - begin) * sizeof(Total));
  };
  // Otherwise each row is zeroed just before it is counted, and so is still in cache.
  const bool threads_share_zeroing = rows < at::get_num_threads();
  constexpr int64_t kMinBytesPerThread = 128 << 10;
  if (threads_share_zeroing)
    at::parallel_for(0, rows * bins, kMinBytesPerThread / sizeof(Total), zero);

  constexpr int64_t kBinsZeroedPerItem = 16;  // in the same time
  const int64_t items_per_row = problem.items.length + bins / kBinsZeroedPerItem;
  const int64_t grain = at::ceil_div(kMinItemsPerThread, items_per_row);
  at::parallel_for(0, rows, grain, [&](int64_t row, int64_t last) {
    auto adder = make_adder();
    for (; row < last; ++row) {
      if (!threads_share_zeroing) zero(row * bins, (row + 1) * bins);
      Total spares[kGroupItems] = {};
      adder(row, ResultRow<Total>{out + row * bins, static_cast<uint64_t>(bins), spares});
    }
  });
}

template <class Total, class Use>
void for_each_block_of_row(const CountProblem& problem, int64_t row, Use use) {
  const Slab all{0, static_cast<uint32_t>(problem.bins)};
  for_each_block<Total>(problem, row, 0, problem.items.length, all, use);
}

}  // namespace trt_ops::cpu
