// Float32 results that are rounded only once: every weight goes through the side list.
#include "kernels/cpu/result_rows.h"
#include "kernels/cpu/side_list.h"

namespace trt_ops::cpu {

void sum_in_list(const CountProblem& problem) {
  for_each_result_row<float>(problem, [&] {
    return [&, list = SideList(problem.items.length)](int64_t row, ResultRow<float> out) mutable {
      for_each_block_of_row<double>(problem, row, [&](auto block) {
        for (int64_t i = 0; i < block.count; ++i) {
          if (out.has_bin(block.keys[i])) list.add(block.keys[i], block.weights[i]);
        }
      });
      list.empty_into(out.totals);
    };
  });
}

}  // namespace trt_ops::cpu
