#include "ops/steps.h"

#include <ATen/OpMathType.h>
#include <ATen/ops/empty_like.h>

#include "ops/checks.h"
#include "ops/sheet_layout.h"

namespace trt_ops {
namespace {

Activation parse_activation(const char* op, std::optional<std::string_view> name) {
  if (!name) return Activation::kNone;
  if (name == "prelu" || name == "leaky_relu") return Activation::kSloped;
  if (name == "relu") return Activation::kRelu;
  if (name == "relu6") return Activation::kRelu6;
  if (name == "silu") return Activation::kSilu;
  TORCH_CHECK(name == "hardswish", op, ": activation is '", *name,
              "'; expected 'prelu', 'leaky_relu', 'relu', 'relu6', 'silu', 'hardswish' or None");
  return Activation::kHardswish;
}

Order parse_order(const char* op, std::string_view name) {
  if (name == "norm_add_act") return Order::kNormAddAct;
  if (name == "norm_act_add") return Order::kNormActAdd;
  TORCH_CHECK(name == "act_norm_add", op, ": order is '", name,
              "'; expected 'norm_add_act', 'norm_act_add' or 'act_norm_add'");
  return Order::kActNormAdd;
}

void check_channel_operand(const char* op, const char* name, const Tensor& operand,
                           const Tensor& like, c10::SymIntArrayRef shape) {
  if (!operand.defined()) return;
  check_same_device(op, name, operand, like);
  const at::ScalarType dtype = operand.scalar_type();
  TORCH_CHECK(dtype == like.scalar_type() || (is_arithmetic_float(dtype) && dtype != at::kDouble),
              op, ": ", name, " has dtype ", dtype_name(dtype),
              "; expected float16, bfloat16, float32 or x's");
  const c10::SymIntArrayRef own = operand.sym_sizes();
  if (own.size() == 1) {
    TORCH_CHECK(is_one(own[0]) || expect_equal(own[0], shape[1]), op, ": ", name, " has shape ",
                own, "; expected one value, or one for each channel of ", shape);
    return;
  }
  check_broadcasts(op, name, operand, shape);
  const size_t positions = std::min(own.size(), shape.size() - 2);
  TORCH_CHECK(std::all_of(own.end() - positions, own.end(), is_one), op, ": ", name, " has shape ",
              own, "; expected one that varies only by sample and channel of ", shape);
}

PerChannel describe(const Tensor& operand, int64_t rank) {
  if (!operand.defined()) return {};
  const auto stride = [&](int64_t dim) {
    return dim < 0 || operand.sizes()[dim] == 1 ? 0 : operand.strides()[dim];
  };
  const int64_t channels = operand.dim() == 1 ? 0 : operand.dim() - rank + 1;
  return {bytes_of(operand), operand.scalar_type(), stride(channels - 1), stride(channels)};
}

}  // namespace

Steps::Steps(const char* op, const Tensor& like, c10::SymIntArrayRef shape,
             const OptionalTensor& bias, const OptionalTensor& mean, const OptionalTensor& var,
             const OptionalTensor& scale, const OptionalTensor& shift, double eps,
             std::optional<int64_t> num_groups, std::optional<std::string_view> activation,
             const OptionalTensor& slopes, double negative_slope, const OptionalTensor& residual,
             double alpha, double beta, std::string_view order)
    : op_(op),
      bias_(at::borrow_from_optional_tensor(bias)),
      mean_(at::borrow_from_optional_tensor(mean)),
      var_(at::borrow_from_optional_tensor(var)),
      scale_(at::borrow_from_optional_tensor(scale)),
      shift_(at::borrow_from_optional_tensor(shift)),
      slopes_(at::borrow_from_optional_tensor(slopes)),
      residual_(at::borrow_from_optional_tensor(residual)),
      rank_(shape.size()),
      groups_(num_groups.value_or(0)) {
  TORCH_CHECK(shape.size() >= 2, op, ": x has shape ", shape,
              "; expected samples and channels as its first two dimensions");
  for (const auto& [name, operand] : channel_operands()) {
    check_channel_operand(op, name, **operand, like, shape);
  }
  TORCH_CHECK(mean_->defined() == var_->defined(), op,
              ": got only one of mean and var; expected both or neither");
  if (num_groups) {
    TORCH_CHECK(!mean_->defined(), op, ": got num_groups with mean and var; expected only one");
    TORCH_CHECK(groups_ > 0 && expect_equal(shape[1] % groups_, 0), op, ": num_groups is ", groups_,
                "; expected a divisor of the ", shape[1], " channels");
  }
  constants_.activation = parse_activation(op, activation);
  TORCH_CHECK(slopes_->defined() == (activation == "prelu"), op,
              ": got only one of slopes and activation='prelu'; expected both or neither");
  constants_.has_residual = residual_->defined();
  if (constants_.has_residual) {
    check_like_input(op, "residual", *residual_, like);
    check_broadcasts(op, "residual", *residual_, shape);
  }
  TORCH_CHECK(constants_.has_residual || (alpha == 1 && beta == 1), op,
              ": got alpha or beta, which weigh a sum; expected a residual too");
  constants_.order = parse_order(op, order);
  constants_.eps = eps;
  constants_.negative_slope = negative_slope;
  constants_.alpha = alpha;
  constants_.beta = beta;
}

void Steps::keep_apart_from(const Tensor& written) {
  const auto separate = [&](const char* name, MaybeOwnedTensor& operand) {
    if (operand->defined())
      operand = MaybeOwnedTensor::owned(apart_from(op_, name, *operand, written));
  };
  for (const auto& [name, operand] : channel_operands()) separate(name, *operand);
  separate("residual", residual_);
}

Epilogue Steps::epilogue() const {
  Epilogue steps = constants_;
  steps.bias = describe(*bias_, rank_);
  steps.mean = describe(*mean_, rank_);
  steps.var = describe(*var_, rank_);
  steps.scale = describe(*scale_, rank_);
  steps.shift = describe(*shift_, rank_);
  steps.slopes = describe(*slopes_, rank_);
  return steps;
}

OptionalTensor Steps::lone_bias(const Tensor& x, int64_t channels) const {
  Epilogue others = epilogue();
  others.bias = {};
  const bool lone = bias_->defined() && others.is_empty() && !needs_statistics();
  const bool plain =
      lone && bias_->sizes() == at::IntArrayRef{channels} && bias_->dtype() == x.dtype();
  return plain ? OptionalTensor(bias_->contiguous()) : std::nullopt;
}

void Steps::run(const Tensor& out, const Tensor& x) const {
  const Epilogue steps = epilogue();
  const bool by_sample = needs_statistics() || steps.varies_by_sample();
  if (const auto args = SheetLayout(out, x, *residual_).arguments(steps, by_sample)) {
    return run(*args, x);
  }
  const Tensor tidy = x.contiguous(), result = out.is_contiguous() ? out : at::empty_like(tidy);
  const Tensor added = steps.has_residual ? residual_->expand_as(x).contiguous() : Tensor();
  run(SheetLayout(result, tidy, added).arguments(steps, by_sample).value(), x);
  if (!result.is_same(out)) out.copy_(result);
}

void Steps::run(NormArgs args, const Tensor& like) const {
  Tensor statistics;
  if (needs_statistics()) {
    const at::ScalarType dtype = at::toOpMathType(args.dtype);
    statistics = allocate(like, {2, args.samples, groups_}, dtype);
    char* const mean = mutable_bytes_of(statistics);
    MomentsArgs moments{args, groups_, mean, mean + statistics.nbytes() / 2};
    moments.pass.epilogue = args.epilogue.before_norm();
    run_kernel(like.device(), moments);
    args.epilogue.mean = {moments.mean, dtype, groups_, 1};
    args.epilogue.var = {moments.var, dtype, groups_, 1};
    args.epilogue.channels_per_statistic = args.channels() / groups_;
  }
  run_kernel(like.device(), args);
}

}  // namespace trt_ops
