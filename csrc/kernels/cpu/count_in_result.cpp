// Integer counts and float64 sums, which lose nothing by growing in the result.
#include "kernels/cpu/result_rows.h"

namespace trt_ops::cpu {
namespace {

template <class Total>
void add_to_rows(const CountProblem& problem) {
  const auto add_to_row = [&](int64_t row, ResultRow<Total> result) {
    for_each_block_of_row<Total>(problem, row, [=](auto block) {
      add_block<Total>(block, result.bins, [=](int64_t i, int lane) -> Total& {
        return result.total_for(block.keys[i], lane);
      });
    });
  };
  for_each_result_row<Total>(problem, [&] { return add_to_row; });
}

}  // namespace

void count_in_result(const CountProblem& problem) {
  if (problem.out.dtype == c10::kDouble) return add_to_rows<double>(problem);
  if (problem.out.dtype == c10::kLong) return add_to_rows<uint64_t>(problem);
  add_to_rows<uint32_t>(problem);
}

}  // namespace trt_ops::cpu
