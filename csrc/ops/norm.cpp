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

// `optimize` fills a range of a buffer's channels with this. Without steps it copies.
template <class... Arguments>
Tensor& fused_norm_into_(Tensor& out, const Tensor& x, Arguments... arguments) {
  const char* const op = "_fused_norm_into_";
  check_floating(op, x);
  Steps steps(op, x, x.sym_sizes(), arguments...);
  check_destination(op, out, x, x.sym_sizes());
  const Tensor own_x = apart_from(op, "x", x, out);
  steps.keep_apart_from(out);
  if (has_values(out)) steps.run(out, own_x);
  return out;
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(torch_trt_ops, library) {
  define<FusedNormOp, fused_norm>(library, c10::str("Tensor x, ", kStepsSchema));
  define<FusedNormInPlaceOp, fused_norm_>(library, c10::str("Tensor(a!) x, ", kStepsSchema));
  define<FusedNormIntoOp, fused_norm_into_>(library,
                                            c10::str("Tensor(a!) out, Tensor x, ", kStepsSchema));
}

}  // namespace trt_ops
