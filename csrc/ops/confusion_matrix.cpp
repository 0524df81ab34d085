#include "ops/class_scores.h"
#include "ops/counting.h"
#include "ops/counting_checks.h"
#include "ops/define.h"

namespace trt_ops {
namespace {

constexpr const char* kOp = ConfusionMatrixOp::kName;

void check_scores(const Tensor& scores, const Tensor& target) {
  check_same_device(kOp, "prediction", scores, target);
  const c10::SymIntArrayRef shape = scores.sym_sizes(), labels = target.sym_sizes();
  TORCH_CHECK(!labels.empty() && shape.size() == labels.size() + 1 &&
                  expect_equal(shape[0], labels[0]) &&
                  expect_equal(shape.slice(2), labels.slice(1)),
              kOp, ": prediction has dtype ", dtype_name(scores.scalar_type()), " and shape ",
              shape, "; expected integer labels of target's shape, ", labels,
              ", or scores with the classes inserted as dimension 1");
  const int64_t classes = shape[1].maybe_as_int().value_or(1);
  TORCH_CHECK(0 < classes && classes <= INT32_MAX, kOp, ": prediction has scores for ", classes,
              " classes; expected 1 to 2^31 - 1");
}

void check_prediction(const Tensor& prediction, const Tensor& target) {
  if (is_arithmetic_float(prediction.scalar_type())) return check_scores(prediction, target);
  TORCH_CHECK(holds_integers(prediction), kOp, ": prediction has dtype ",
              dtype_name(prediction.scalar_type()),
              "; expected an integer dtype or bool, or for scores a float of 16 bits or more");
  check_paired(kOp, "prediction", prediction, target);
}

Tensor confusion_matrix(const Tensor& target, const Tensor& prediction, SymInt num_classes,
                        std::optional<int64_t> ignore_index, const OptionalTensor& weights,
                        int64_t batch_dims) {
  check_ids(kOp, "target", target);
  check_prediction(prediction, target);
  check_not_negative(kOp, "num_classes", num_classes);
  if (weights) check_weights(kOp, *weights, target);
  const int64_t batch_rank = checked_batch_dims(kOp, batch_dims, target.dim(), "target");

  const c10::SymIntArrayRef shape = target.sym_sizes();
  c10::SmallVector<SymInt, 8> sizes(shape.begin(), shape.begin() + batch_rank);
  sizes.append(2, num_classes);
  Tensor out = allocate(target, sizes, default_total_dtype(weights));
  if (!has_values(out)) return out;
  if (target.numel() == 0) return out.zero_();

  const uint64_t ignored = ignore_index.value_or(kNoBin);
  Tensor labels = prediction;
  if (prediction.is_floating_point()) {
    const ClassScores scores(prediction);
    if (!weights && scores.count_in_one_pass(target, ignored, batch_rank, out)) return out;
    labels = scores.argmax(shape);
  }
  Counting counting(target, weights.value_or(Tensor()), batch_rank);
  counting.pair_with(labels, out.size(-1), ignored);
  counting.write(out, /*binary=*/false, /*cumulative=*/false);
  return out;
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(torch_trt_ops, library) {
  define<ConfusionMatrixOp, confusion_matrix>(
      library,
      "Tensor target, Tensor prediction, SymInt num_classes, int? ignore_index=None, "
      "Tensor? weights=None, int batch_dims=0");
}

}  // namespace trt_ops
