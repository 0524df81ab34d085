// The arguments that fused_norm and fused_conv share: checks them, and runs them as one pass.
#pragma once

#include "ops/device.h"
#include "ops/operators.h"

namespace trt_ops {

inline constexpr const char* kStepsSchema =
    "Tensor? bias=None, Tensor? mean=None, Tensor? var=None, Tensor? scale=None, "
    "Tensor? shift=None, float eps=1e-05, int? num_groups=None, str? activation=None, "
    "Tensor? slopes=None, float negative_slope=0.01, Tensor? residual=None, float alpha=1., "
    "float beta=1., str order=\"norm_add_act\"";

inline constexpr int kResidualFromEnd = 4;  // its place among those

class Steps {
 public:
  // `shape` is that of the tensor to transform, whose dtype and device are those of `like`.
  Steps(const char* op, const Tensor& like, c10::SymIntArrayRef shape, const OptionalTensor& bias,
        const OptionalTensor& mean, const OptionalTensor& var, const OptionalTensor& scale,
        const OptionalTensor& shift, double eps, std::optional<int64_t> num_groups,
        std::optional<std::string_view> activation, const OptionalTensor& slopes,
        double negative_slope, const OptionalTensor& residual, double alpha, double beta,
        std::string_view order);

  // Refuses or copies the operands that share memory with `written`.
  void keep_apart_from(const Tensor& written);

  // `out` may be `x`, and is not empty.
  void run(const Tensor& out, const Tensor& x) const;

  bool is_empty() const { return !needs_statistics() && epilogue().is_empty(); }

  // The bias, if it is the only step and PyTorch's convolution of `x` could add it.
  OptionalTensor lone_bias(const Tensor& x, int64_t channels) const;

  // For a kernel that applies the steps itself, which it cannot if they need statistics.
  bool needs_statistics() const { return groups_ > 0; }
  Epilogue epilogue() const;
  const Tensor& residual() const { return *residual_; }

 private:
  using MaybeOwnedTensor = c10::MaybeOwned<Tensor>;

  std::array<std::pair<const char*, MaybeOwnedTensor*>, 6> channel_operands() {
    return {{{"bias", &bias_},
             {"mean", &mean_},
             {"var", &var_},
             {"scale", &scale_},
             {"shift", &shift_},
             {"slopes", &slopes_}}};
  }

  void run(NormArgs args, const Tensor& like) const;

  const char* op_;
  MaybeOwnedTensor bias_, mean_, var_, scale_, shift_, slopes_, residual_;
  int64_t rank_, groups_;
  Epilogue constants_;
};

}  // namespace trt_ops
