#include "kernels/cuda/map/map.cuh"
#include "kernels/kernels.h"

namespace trt_ops::gpu {

void run(PointwiseArgs args) {
  visit_pointwise(args, [](auto formula, const auto& traversal) {
    for_each_piece<decltype(formula)>(traversal, [&](const auto& piece) { map(formula, piece); });
  });
}

}  // namespace trt_ops::gpu
