#include "ops/class_scores.h"

#include "ops/layout.h"
#include "ops/rows.h"

namespace trt_ops {
namespace {

using at::Tensor;

Dims pixel_dims(const Tensor& scores) {
  return collapse(scores.sizes().data() + 2, scores.strides().data() + 2, scores.dim() - 2);
}

// Makes [samples, pixels] one run of pixels, if a single stride describes it. The kernels work
// along the pixels, of which a classifier's samples have only one each.
bool join_samples(int64_t pixels, int64_t sample_stride, int64_t& pixel_stride) {
  if (pixels == 1) pixel_stride = sample_stride;
  return sample_stride == pixels * pixel_stride;
}

std::optional<Scores> as_one_sample(Scores scores) {
  if (!join_samples(scores.pixels, scores.sample_stride, scores.pixel_stride)) return std::nullopt;
  scores.pixels *= std::exchange(scores.samples, 1);
  return scores;
}

}  // namespace

ClassScores::ClassScores(const Tensor& tensor)
    : memory_(pixel_dims(tensor).size() == 1 ? tensor
                                             : in_format(tensor, tensor.suggest_memory_format())) {
  const Dim pixels = pixel_dims(memory_)[0];
  scores_ = {bytes_of(memory_), memory_.scalar_type(), memory_.size(0),   memory_.size(1),
             pixels.size,       memory_.stride(0),     memory_.stride(1), pixels.stride};
}

Tensor ClassScores::argmax(c10::SymIntArrayRef shape) const {
  Tensor predictions = allocate(memory_, shape, at::kInt);
  run_kernel(memory_.device(), ArgmaxArgs{as_one_sample(scores_).value_or(scores_),
                                          predictions.mutable_data_ptr<int32_t>()});
  return predictions;
}

bool ClassScores::count_in_one_pass(const Tensor& target, uint64_t ignored, int64_t batch_rank,
                                    const Tensor& matrices) const {
#ifdef TRT_OPS_WITH_CUDA
  if (!memory_.is_cuda() || batch_rank > 1) return false;
  const Rows targets = as_rows(target, /*batch_rank=*/1);
  const uint64_t classes = matrices.size(-1);
  ScoreCountArgs args{scores_, targets.values,  classes,
                      ignored, batch_rank == 1, matrices.mutable_data_ptr<int64_t>()};
  const std::optional<Scores> joined = as_one_sample(scores_);
  if (joined && !args.per_sample &&
      join_samples(scores_.pixels, args.targets.row_stride, args.targets.stride)) {
    args.scores = *joined;
  }
  const auto guard = on_gpu(memory_.device());
  if (!gpu::counts_scores(args)) return false;
  gpu::run(args);
  return true;
#else
  return false;
#endif
}

}  // namespace trt_ops
