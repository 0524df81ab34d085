#include "kernels/cpu/map.h"
#include "kernels/kernels.h"

namespace trt_ops::cpu {

void run(PointwiseArgs args) {
  visit_pointwise(args, [](auto formula, const auto& traversal) { map(formula, traversal); });
}

}  // namespace trt_ops::cpu
