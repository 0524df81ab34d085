// A counting problem on the CPU, and the strategies for it. None needs atomics, so with a given
// number of threads, weights always add in the same order.
#pragma once

#include <array>

#include "kernels/count.h"

namespace trt_ops::cpu {

inline constexpr int64_t kBlockItems = 512;
inline constexpr int64_t kMinItemsPerThread = 32768;
// Items that are left out are counted all the same, in cells past the last bin, to avoid a branch.
inline constexpr int kSpareCells = 8;
// The most bins of a bundle that is counted in private cells.
inline constexpr int64_t kMaxBundleCells = 4096;

// A short row costs more to set up than to count, so a row here may be a bundle: several short ones
// laid end to end, as are their bins.
struct CountProblem : CountArgs {
  explicit CountProblem(const CountArgs& args) : CountArgs(args) {}

  // Takes `bundles` x `rows_each` adjoining rows from `first_row` on. A bundle must fit one block.
  CountProblem(const CountArgs& args, int64_t first_row, int64_t bundles, int64_t rows_each)
      : CountArgs(args), short_row_bins(args.bins) {
    for (int64_t row = 0; row < rows_each; ++row) {
      std::fill_n(&first_bins[row * items.length], items.length, row * bins);
    }
    items.skip_rows(first_row);
    for (PerItem* operand : {&items.ids, &items.predictions, &items.weights}) {
      operand->row_stride *= rows_each;
    }
    out.data += first_row * bins * c10::elementSize(out.dtype);
    items.rows = bundles;
    items.length *= rows_each;
    bins *= rows_each;
  }

  uint32_t short_row_bins = 0;                               // 0 unless the rows are bundles
  alignas(64) std::array<uint32_t, kBlockItems> first_bins;  // of each item's short row
};

// Counts into cells that each thread has to itself, and then stores them. Takes any problem.
void count_in_private_cells(const CountProblem& problem);
// The same where `are_sorted`: each task reads only the items of a few bins, whose cells stay in
// cache.
void count_sorted_ids(const CountProblem& problem);

// With few items for the bins, private cells would cost more than the counting. These add in the
// result itself, and take up to 2^31 - 1 bins.
void count_in_result(const CountProblem& problem);  // if `totals_fit_result`
void sum_in_list(const CountProblem& problem);      // to float32, rounded once
void sum_in_float32(const CountProblem& problem);   // of dense float32 weights, to float32

}  // namespace trt_ops::cpu
