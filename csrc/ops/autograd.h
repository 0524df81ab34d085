// Every operator's kernels for the dispatch keys Autograd and ADInplaceOrView.
#pragma once

#include <ATen/core/LegacyTypeDispatch.h>

#include "ops/no_backward.h"
#include "ops/operators.h"

namespace trt_ops {

template <class Visitor, class... Args>
void for_each_tensor(Visitor visit, const Args&... args) {
  const auto consider = [&](const auto& arg) {
    using Arg = std::decay_t<decltype(arg)>;
    if constexpr (std::is_same_v<Arg, Tensor>) {
      if (arg.defined()) visit(arg);
    } else if constexpr (std::is_same_v<Arg, OptionalTensor>) {
      if (arg.has_value() && arg->defined()) visit(*arg);
    }
  };
  (consider(args), ...);
}

template <class Op, class Signature = typename Op::Signature>
struct AutogradKernels;

template <class Op, class Result, class First, class... Rest>
struct AutogradKernels<Op, Result(First, Rest...)> {
  static constexpr bool kInPlace = std::is_reference_v<Result>;

  static Result autograd(c10::DispatchKeySet keys, First first, Rest... rest) {
    bool needs_grad = false;
    const auto inspect = [&](const Tensor& input) {
      if (input.unsafeGetTensorImpl()->autograd_meta() == nullptr) return;
      needs_grad |= input.requires_grad();
      TORCH_CHECK(!input._fw_grad(/*level=*/0).defined(), Op::kName,
                  ": torch_trt_ops operators are for inference only and take no dual tensors");
    };
    for_each_tensor(inspect, first, rest...);
    const auto run = [&]() -> Result {
      at::AutoDispatchBelowAutograd below;
      return handle<Op>().redispatch(keys & c10::after_autograd_keyset, first, rest...);
    };
    if (!needs_grad || !c10::GradMode::is_enabled()) return run();

    if constexpr (kInPlace) check_autograd_allows_writing(first);
    Result result = run();
    // The only operator with several results returns indices, which have no gradient.
    if constexpr (std::is_same_v<std::decay_t<Result>, Tensor>) {
      c10::SmallVector<Tensor, 5> inputs;
      for_each_tensor([&](const Tensor& input) { inputs.push_back(input); }, first, rest...);
      Tensor recorded = record_no_backward(Op::kName, result, inputs, kInPlace);
      if constexpr (!kInPlace) return recorded;
    }
    return result;
  }

  static Result bump_version(c10::DispatchKeySet keys, First first, Rest... rest) {
    TORCH_CHECK(!first.is_inference() || c10::InferenceMode::is_enabled(), Op::kName,
                ": got an inference tensor outside inference mode; expected a clone of it");
    {
      at::AutoDispatchBelowADInplaceOrView below;
      handle<Op>().redispatch(keys & c10::after_ADInplaceOrView_keyset, first, rest...);
    }
    first.unsafeGetTensorImpl()->bump_version();
    return first;
  }
};

}  // namespace trt_ops
