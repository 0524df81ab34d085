// Chooses how the CPU counts.
#include "kernels/cpu/count_problem.h"
#include "kernels/kernels.h"

namespace trt_ops::cpu {
namespace {

using Strategy = void (*)(const CountProblem&);

Strategy choose_strategy(const CountArgs& args) {
  const Items& items = args.items;
  if (args.bins > INT32_MAX) return count_in_private_cells;
  const bool sparse = 4 * items.length < args.bins;
  if (items.weights.data == nullptr || args.out.dtype != c10::kFloat) {
    return sparse && args.totals_fit_result() ? count_in_result : count_in_private_cells;
  }
  // Float64 totals are used wherever they cost little beside the call, or beside zeroing the bins.
  const bool list_is_cheap = items.rows * items.length <= 64 || 1024 * items.length < args.bins;
  const bool dense_float32 = items.weights.dtype == c10::kFloat && items.weights.stride == 1;
  if (dense_float32 && !args.out.accumulate && !list_is_cheap && items.length < args.bins) {
    return sum_in_float32;
  }
  return sparse ? sum_in_list : count_in_private_cells;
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
