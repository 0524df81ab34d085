#include <ATen/Parallel.h>

#include "kernels/cpu/count_problem.h"
#include "kernels/cpu/elements.h"
#include "kernels/cpu/isa.h"
#include "kernels/kernels.h"

namespace trt_ops::cpu {

uint64_t run(const LargestIdArgs& args) {
  const Items& items = args.items;
  const auto largest_between = [&](int64_t begin, int64_t end, uint64_t largest) {
    with_best_isa([&](auto) {
      visit_unsigned(c10::elementSize(items.ids.dtype), [&](auto tag) {
        TRT_OPS_TYPE_OF(tag) top = 0;
        for (int64_t count; begin < end; begin += count) {
          const int64_t row = begin / items.length, first = begin % items.length;
          count = std::min(end - begin, items.length - first);
          for_each_element<decltype(top)>(items.ids, row, first, count,
                                          [&](int64_t, auto id) { top = std::max(top, id); });
        }
        largest = std::max<uint64_t>(largest, top);
      });
    });
    return largest;
  };
  return at::parallel_reduce(0, items.rows * items.length, kMinItemsPerThread, uint64_t{0},
                             largest_between,
                             [](uint64_t a, uint64_t b) { return std::max(a, b); });
}

}  // namespace trt_ops::cpu
