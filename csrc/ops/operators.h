// The name and C++ signature of each operator, and the way to call it through the dispatcher.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>

namespace trt_ops {

using at::Tensor;
using c10::SymInt;
using OptionalTensor = std::optional<Tensor>;

// The types of `kStepsSchema`, and of a convolution's own arguments.
#define TRT_OPS_STEPS                                                                         \
  const OptionalTensor&, const OptionalTensor&, const OptionalTensor&, const OptionalTensor&, \
      const OptionalTensor&, double, std::optional<int64_t>, std::optional<std::string_view>, \
      const OptionalTensor&, double, const OptionalTensor&, double, double, std::string_view
#define TRT_OPS_CONVOLUTION                                                       \
  const Tensor&, const Tensor&, at::OptionalIntArrayRef, at::OptionalIntArrayRef, \
      at::OptionalIntArrayRef, bool, at::OptionalIntArrayRef, int64_t

// Each operator's C++ name, registered name and signature. bindings.cpp expands this too.
#define TRT_OPS_FOR_EACH_OPERATOR(_)                                                            \
  _(IncrementOp, "increment", Tensor(const Tensor&, const at::Scalar&))                         \
  _(IncrementInPlaceOp, "increment_", Tensor&(Tensor&, const at::Scalar&))                      \
  _(PreluOp, "prelu",                                                                           \
    Tensor(const Tensor&, const Tensor&, std::optional<std::string_view>, int64_t))             \
  _(PreluInPlaceOp, "prelu_",                                                                   \
    Tensor&(Tensor&, const Tensor&, std::optional<std::string_view>, int64_t))                  \
  _(FusedPreluOp, "fused_prelu",                                                                \
    Tensor(const Tensor&, const OptionalTensor&, const OptionalTensor&, const OptionalTensor&,  \
           const OptionalTensor&, int64_t))                                                     \
  _(FusedPreluInPlaceOp, "fused_prelu_",                                                        \
    Tensor&(Tensor&, const OptionalTensor&, const OptionalTensor&, const OptionalTensor&,       \
            const OptionalTensor&, int64_t))                                                    \
  _(FusedNormOp, "fused_norm", Tensor(const Tensor&, TRT_OPS_STEPS))                            \
  _(FusedNormInPlaceOp, "fused_norm_", Tensor&(Tensor&, TRT_OPS_STEPS))                         \
  _(FusedNormIntoOp, "_fused_norm_into_", Tensor&(Tensor&, const Tensor&, TRT_OPS_STEPS))       \
  _(FusedConvOp, "fused_conv", Tensor(TRT_OPS_CONVOLUTION, std::optional<bool>, TRT_OPS_STEPS)) \
  _(FusedConvIntoOp, "fused_conv_into_", Tensor&(Tensor&, TRT_OPS_CONVOLUTION, TRT_OPS_STEPS))  \
  _(MaxPoolOp, "_max_pool2d",                                                                   \
    Tensor(const Tensor&, at::IntArrayRef, at::IntArrayRef, at::IntArrayRef, bool))             \
  _(PixelShuffleOp, "_pixel_shuffle", Tensor(const Tensor&, int64_t, const OptionalTensor&))    \
  _(BincountOp, "bincount",                                                                     \
    Tensor(const Tensor&, const OptionalTensor&, SymInt, std::optional<SymInt>,                 \
           std::optional<at::ScalarType>, int64_t, bool, bool))                                 \
  _(BincountAddOp, "bincount_add_", Tensor&(Tensor&, const Tensor&, const OptionalTensor&))     \
  _(ConfusionMatrixOp, "confusion_matrix",                                                      \
    Tensor(const Tensor&, const Tensor&, SymInt, std::optional<int64_t>, const OptionalTensor&, \
           int64_t))                                                                            \
  _(CountingSortOp, "counting_sort",                                                            \
    std::tuple<Tensor, Tensor, Tensor>(const Tensor&, SymInt, std::optional<at::ScalarType>))   \
  _(SliceOp, "slice",                                                                           \
    Tensor(const Tensor&, c10::SymIntArrayRef, c10::SymIntArrayRef, at::OptionalIntArrayRef,    \
           at::OptionalIntArrayRef))                                                            \
  _(DiagOp, "diag", Tensor(const Tensor&, int64_t, int64_t))                                    \
  _(DiagPartOp, "diag_part", Tensor(const Tensor&, int64_t, int64_t))

#define TRT_OPS_DECLARE(Op, name, ...)         \
  struct Op {                                  \
    static constexpr const char* kName = name; \
    using Signature = __VA_ARGS__;             \
  };
TRT_OPS_FOR_EACH_OPERATOR(TRT_OPS_DECLARE)
#undef TRT_OPS_DECLARE

template <class Op>
const c10::TypedOperatorHandle<typename Op::Signature>& handle() {
  static const auto typed =
      c10::Dispatcher::singleton()
          .findSchemaOrThrow(c10::str("torch_trt_ops::", Op::kName).c_str(), "")
          .template typed<typename Op::Signature>();
  return typed;
}

}  // namespace trt_ops
