// Every kernel's entry point. The CUDA ones run on the current stream of the current device.
#pragma once

#include "kernels/conv.h"
#include "kernels/count.h"
#include "kernels/counting_sort.h"
#include "kernels/diag.h"
#include "kernels/gather.h"
#include "kernels/max_pool.h"
#include "kernels/norm.h"
#include "kernels/pixel_shuffle.h"
#include "kernels/pointwise.h"
#include "kernels/scores.h"

namespace trt_ops {

namespace cpu {
void run(PointwiseArgs args);
void run(const NormArgs& args);
void run(const MomentsArgs& args);
void run(const GatherArgs& args);
void run(const DiagArgs& args);
void run(const CountArgs& args);
uint64_t run(const LargestIdArgs& args);
void run(const CountingSortArgs& args);
void run(const ArgmaxArgs& args);
}  // namespace cpu

namespace gpu {
void run(PointwiseArgs args);
void run(const NormArgs& args);
void run(const MomentsArgs& args);
void run(const GatherArgs& args);
void run(const DiagArgs& args);
void run(const CountArgs& args);
uint64_t run(const LargestIdArgs& args);
// Whether the counting kernel can form the running sums itself, and quicker than a second pass.
bool counts_cumulatively(const CountArgs& args);
void run(const CountingSortArgs& args);
void run(const ArgmaxArgs& args);
// Whether `run` takes these. Otherwise the predictions are written out, and then counted.
bool counts_scores(const ScoreCountArgs& args);
void run(const ScoreCountArgs& args);
void run(const MaxPoolArgs& args);
void run(const PixelShuffleArgs& args);
// These two exist only in a build with code for Hopper. `forced` may name a kernel.
ConvPlan plan_conv(const ConvShape& shape, std::string_view forced);
void run(const ConvArgs& args, const ConvPlan& plan);
}  // namespace gpu

}  // namespace trt_ops
