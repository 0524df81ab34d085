// The name and C++ signature of each operator, and the way to call it through the dispatcher.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>

namespace trt_ops {

using at::Tensor;
using c10::SymInt;
using OptionalTensor = std::optional<Tensor>;

#define TRT_OPS_OPERATOR(Name, name, ...)      \
  struct Name {                                \
    static constexpr const char* kName = name; \
    using Signature = __VA_ARGS__;             \
  }

TRT_OPS_OPERATOR(IncrementOp, "increment", Tensor(const Tensor&, const at::Scalar&));
TRT_OPS_OPERATOR(IncrementInPlaceOp, "increment_", Tensor&(Tensor&, const at::Scalar&));
TRT_OPS_OPERATOR(PreluOp, "prelu",
                 Tensor(const Tensor&, const Tensor&, std::optional<std::string_view>, int64_t));
TRT_OPS_OPERATOR(PreluInPlaceOp, "prelu_",
                 Tensor&(Tensor&, const Tensor&, std::optional<std::string_view>, int64_t));
TRT_OPS_OPERATOR(FusedPreluOp, "fused_prelu",
                 Tensor(const Tensor&, const OptionalTensor&, const OptionalTensor&,
                        const OptionalTensor&, const OptionalTensor&, int64_t));
TRT_OPS_OPERATOR(FusedPreluInPlaceOp, "fused_prelu_",
                 Tensor&(Tensor&, const OptionalTensor&, const OptionalTensor&,
                         const OptionalTensor&, const OptionalTensor&, int64_t));

// The types of `kStepsSchema`, and of a convolution's own arguments.
#define TRT_OPS_STEPS                                                                         \
  const OptionalTensor&, const OptionalTensor&, const OptionalTensor&, const OptionalTensor&, \
      const OptionalTensor&, double, std::optional<int64_t>, std::optional<std::string_view>, \
      const OptionalTensor&, double, const OptionalTensor&, double, double, std::string_view
#define TRT_OPS_CONVOLUTION                                                       \
  const Tensor&, const Tensor&, at::OptionalIntArrayRef, at::OptionalIntArrayRef, \
      at::OptionalIntArrayRef, bool, at::OptionalIntArrayRef, int64_t
TRT_OPS_OPERATOR(FusedNormOp, "fused_norm", Tensor(const Tensor&, TRT_OPS_STEPS));
TRT_OPS_OPERATOR(FusedNormInPlaceOp, "fused_norm_", Tensor&(Tensor&, TRT_OPS_STEPS));
TRT_OPS_OPERATOR(FusedConvOp, "fused_conv",
                 Tensor(TRT_OPS_CONVOLUTION, std::optional<bool>, TRT_OPS_STEPS));
TRT_OPS_OPERATOR(FusedConvIntoOp, "fused_conv_into_",
                 Tensor&(Tensor&, TRT_OPS_CONVOLUTION, TRT_OPS_STEPS));

TRT_OPS_OPERATOR(NormConvOp, "_norm_conv",
                 Tensor(TRT_OPS_CONVOLUTION, std::optional<bool>, const OptionalTensor&,
                        const OptionalTensor&, const OptionalTensor&, const OptionalTensor&, double,
                        TRT_OPS_STEPS));
TRT_OPS_OPERATOR(MaxPoolOp, "_max_pool2d",
                 Tensor(const Tensor&, at::IntArrayRef, at::IntArrayRef, at::IntArrayRef));
TRT_OPS_OPERATOR(PixelShuffleOp, "_pixel_shuffle",
                 Tensor(const Tensor&, int64_t, const OptionalTensor&));
TRT_OPS_OPERATOR(BincountOp, "bincount",
                 Tensor(const Tensor&, const OptionalTensor&, SymInt, std::optional<SymInt>,
                        std::optional<at::ScalarType>, int64_t, bool, bool));
TRT_OPS_OPERATOR(BincountAddOp, "bincount_add_",
                 Tensor&(Tensor&, const Tensor&, const OptionalTensor&));
TRT_OPS_OPERATOR(ConfusionMatrixOp, "confusion_matrix",
                 Tensor(const Tensor&, const Tensor&, SymInt, std::optional<int64_t>,
                        const OptionalTensor&, int64_t));
TRT_OPS_OPERATOR(CountingSortOp, "counting_sort",
                 std::tuple<Tensor, Tensor, Tensor>(const Tensor&, SymInt,
                                                    std::optional<at::ScalarType>));
TRT_OPS_OPERATOR(SliceOp, "slice",
                 Tensor(const Tensor&, c10::SymIntArrayRef, c10::SymIntArrayRef,
                        at::OptionalIntArrayRef, at::OptionalIntArrayRef));
TRT_OPS_OPERATOR(DiagOp, "diag", Tensor(const Tensor&, int64_t, int64_t));
TRT_OPS_OPERATOR(DiagPartOp, "diag_part", Tensor(const Tensor&, int64_t, int64_t));

#undef TRT_OPS_CONVOLUTION
#undef TRT_OPS_STEPS
#undef TRT_OPS_OPERATOR

template <class Op>
const c10::TypedOperatorHandle<typename Op::Signature>& handle() {
  static const auto typed =
      c10::Dispatcher::singleton()
          .findSchemaOrThrow(c10::str("torch_trt_ops::", Op::kName).c_str(), "")
          .template typed<typename Op::Signature>();
  return typed;
}

}  // namespace trt_ops
