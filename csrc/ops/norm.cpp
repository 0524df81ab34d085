#include "ops/checks.h"
#include "ops/define.h"
#include "ops/steps.h"

namespace trt_ops {
namespace {

template <class... Arguments>
Tensor fused_norm(const Tensor& x, Arguments... arguments) {
  check_floating("fused_norm", x);
  const Steps steps("fused_norm", x, x.sym_sizes(), arguments...);
  Tensor out = allocate_like(x, x.scalar_type());
  if (has_values(out)) steps.run(out, x);
  return out;
}

template <class... Arguments>
Tensor& fused_norm_(Tensor& x, Arguments... arguments) {
  check_floating("fused_norm_", x);
  Steps steps("fused_norm_", x, x.sym_sizes(), arguments...);
  check_writable("fused_norm_", "x", x);
  steps.keep_apart_from(x);
  if (has_values(x)) steps.run(x, x);
  return x;
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(torch_trt_ops, library) {
  define<FusedNormOp, fused_norm>(library, c10::str("Tensor x, ", kStepsSchema));
  define<FusedNormInPlaceOp, fused_norm_>(library, c10::str("Tensor(a!) x, ", kStepsSchema));
}

}  // namespace trt_ops
