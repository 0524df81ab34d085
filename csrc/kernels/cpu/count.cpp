// Chooses how the CPU counts.
#include <ATen/Parallel.h>

#include "kernels/cpu/count_problem.h"
#include "kernels/cpu/elements.h"
#include "kernels/cpu/sorted_ids.h"
#include "kernels/kernels.h"

namespace trt_ops::cpu {
namespace {

using Strategy = void (*)(const CountProblem&);

// Private cells for more bins than this outgrow a core's cache.
constexpr int64_t kMaxCachedBins = 1 << 17;

// Private cells make up for zeroing and storing them from this many items per bin.
constexpr double kItemsPerCachedCell = 1.25, kItemsPerUncachedCell = 3;

// Only private cells let threads share a row.
bool leaves_threads_idle(const Items& items) { return items.rows < at::get_num_threads(); }

bool has_few_items_per_bin(const CountArgs& args) {
  const bool cells_cost_more = args.bins > kMaxCachedBins && !leaves_threads_idle(args.items);
  const double items_per_bin = cells_cost_more ? kItemsPerUncachedCell : kItemsPerCachedCell;
  return args.bins <= INT32_MAX && args.items.length < items_per_bin * args.bins;
}

// Threads can split sorted ids by bin. That is worth checking every id only where each thread would
// otherwise need cells for all bins, or sit idle.
bool sorted_ids_would_pay(const CountArgs& args) {
  const int64_t length = args.items.length;
  return leaves_threads_idle(args.items) && args.bins > kMaxCachedBins && 4 * length >= args.bins &&
         length < kItemsPerUncachedCell * args.bins;
}

Strategy choose_strategy(const CountArgs& args) {
  const Items& items = args.items;
  if (sorted_ids_would_pay(args) && are_sorted(items)) return count_sorted_ids;
  if (!has_few_items_per_bin(args)) return count_in_private_cells;
  if (args.totals_fit_result()) return count_in_result;
  if (items.weights.data == nullptr || args.out.dtype != c10::kFloat) return count_in_private_cells;

  // Sums keep float64 totals wherever those cost little beside the call, or beside zeroing the
  // bins.
  const bool totals_are_cheap = items.rows * items.length <= 256 || 1024 * items.length < args.bins;
  const bool dense_float32 = is_dense(items.weights, c10::kFloat);
  if (dense_float32 && !args.out.accumulate && !totals_are_cheap) return sum_in_float32;
  // The list is then no larger than the result.
  return 4 * items.length < args.bins ? sum_in_list : count_in_private_cells;
}

int64_t rows_per_bundle(const CountArgs& args, Strategy strategy) {
  const Items& items = args.items;
  for (const PerItem* operand : {&items.ids, &items.predictions, &items.weights}) {
    if (operand->row_stride != items.length * operand->stride) return 1;
  }
  const int64_t max_bins = strategy == count_in_private_cells ? kMaxBundleCells : INT32_MAX;
  return std::min({items.rows, kBlockItems / items.length, max_bins / args.bins});
}

}  // namespace

void run(const CountArgs& args) {
  const Strategy strategy = choose_strategy(args);
  const int64_t rows_each = rows_per_bundle(args, strategy);
  if (rows_each < 2) return strategy(CountProblem(args));
  const int64_t bundles = args.items.rows / rows_each, rest = args.items.rows % rows_each;
  strategy(CountProblem(args, 0, bundles, rows_each));
  if (rest > 0) strategy(CountProblem(args, bundles * rows_each, 1, rest));
}

}  // namespace trt_ops::cpu
