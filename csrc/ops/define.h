// Registers an operator with every dispatch key that all of them treat alike.
#pragma once

#include <torch/library.h>

#include "ops/autograd.h"
#include "ops/operators.h"

namespace trt_ops {

// One function serves CPU, CUDA and Meta, so that all three agree on results and errors.
template <class Op, typename Op::Signature* Run>
void define(torch::Library& library, const std::string& arguments,
            const char* result = AutogradKernels<Op>::kInPlace ? "Tensor(a!)" : "Tensor") {
  using c10::DispatchKey;
  library.def(c10::str(Op::kName, "(", arguments, ") -> ", result).c_str(),
              {at::Tag::pt2_compliant_tag});
  for (DispatchKey key : {DispatchKey::CPU, DispatchKey::CUDA, DispatchKey::Meta}) {
    library.impl(Op::kName, key, TORCH_FN(Run));
  }
  library.impl(Op::kName, DispatchKey::Autograd, TORCH_FN(AutogradKernels<Op>::autograd));
  if constexpr (AutogradKernels<Op>::kInPlace) {
    library.impl(Op::kName, DispatchKey::ADInplaceOrView,
                 TORCH_FN(AutogradKernels<Op>::bump_version));
  }
}

}  // namespace trt_ops
