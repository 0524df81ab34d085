// The kernels for the autocast dispatch keys. An operator without one runs in its inputs' dtypes.
#include <ATen/autocast_mode.h>
#include <torch/library.h>

#include "ops/operators.h"
#include "ops/steps.h"

namespace trt_ops {
namespace {

using Mode = std::optional<std::string_view>;

// On the device of the operator's input `x`.
template <class T>
T autocast_to(at::ScalarType dtype, const T& tensor, const Tensor& x) {
  if (!at::isFloatingType(dtype) || x.is_meta()) return tensor;  // the operator will refuse these
  return at::autocast::cached_cast(dtype, tensor, x.device().type());
}

at::ScalarType autocast_dtype(const Tensor& x) {
  return x.is_meta() ? x.scalar_type() : at::autocast::get_autocast_dtype(x.device().type());
}

// These cast as autocast does for F.prelu. An in-place form cannot change x's dtype, so there the
// other operands follow x.
template <class Op, class X>
X call_with_weight_like_x(X x, const Tensor& weight, Mode mode, int64_t dim) {
  const c10::impl::ExcludeDispatchKeyGuard once(c10::autocast_dispatch_keyset);
  return handle<Op>().call(x, autocast_to(x.scalar_type(), weight, x), mode, dim);
}

Tensor autocast_prelu(const Tensor& x, const Tensor& weight, Mode mode, int64_t dim) {
  return call_with_weight_like_x<PreluOp, Tensor>(autocast_to(autocast_dtype(x), x, x), weight,
                                                  mode, dim);
}

template <class Op, class X>
X call_with_operands_like_x(X x, const OptionalTensor& weight, const OptionalTensor& scale,
                            const OptionalTensor& bias, const OptionalTensor& residual,
                            int64_t dim) {
  const c10::impl::ExcludeDispatchKeyGuard once(c10::autocast_dispatch_keyset);
  return handle<Op>().call(x, autocast_to(x.scalar_type(), weight, x),
                           autocast_to(at::kFloat, scale, x), autocast_to(at::kFloat, bias, x),
                           autocast_to(x.scalar_type(), residual, x), dim);
}

// Only the activation lowers precision, as when the steps are separate operators.
Tensor autocast_fused_prelu(const Tensor& x, const OptionalTensor& weight,
                            const OptionalTensor& scale, const OptionalTensor& bias,
                            const OptionalTensor& residual, int64_t dim) {
  const Tensor result =
      call_with_operands_like_x<FusedPreluOp, Tensor>(x, weight, scale, bias, residual, dim);
  return weight ? autocast_to(autocast_dtype(x), result, x) : result;
}

// Casts x, weight and the residual. The steps read their other tensors in any dtype.
template <class Call, class... Arguments>
decltype(auto) call_in_dtype(at::ScalarType dtype, Call call, const Tensor& x, const Tensor& weight,
                             Arguments... arguments) {
  const c10::impl::ExcludeDispatchKeyGuard once(c10::autocast_dispatch_keyset);
  std::tuple<std::decay_t<Arguments>...> rest(arguments...);
  OptionalTensor& residual = std::get<sizeof...(Arguments) - kResidualFromEnd>(rest);
  residual = autocast_to(dtype, residual, x);
  return std::apply(
      [&](const auto&... others) -> decltype(auto) {
        return call(autocast_to(dtype, x, x), autocast_to(dtype, weight, x), others...);
      },
      rest);
}

template <class... Arguments>
Tensor autocast_conv(const Tensor& x, Arguments... arguments) {
  const auto call = [](const auto&... cast) { return handle<FusedConvOp>().call(cast...); };
  return call_in_dtype(autocast_dtype(x), call, x, arguments...);
}

template <class... Arguments>
Tensor& autocast_conv_into(Tensor& out, Arguments... arguments) {
  const auto call = [&](const auto&... cast) -> Tensor& {
    return handle<FusedConvIntoOp>().call(out, cast...);
  };
  return call_in_dtype(out.scalar_type(), call, arguments...);
}

template <class Op>
void define_autocast(torch::Library& library, typename Op::Signature* kernel) {
  for (const auto key : {c10::DispatchKey::AutocastCPU, c10::DispatchKey::AutocastCUDA}) {
    library.impl(Op::kName, key, kernel);
  }
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(torch_trt_ops, library) {
  define_autocast<PreluOp>(library, autocast_prelu);
  define_autocast<PreluInPlaceOp>(library, call_with_weight_like_x<PreluInPlaceOp, Tensor&>);
  define_autocast<FusedPreluOp>(library, autocast_fused_prelu);
  define_autocast<FusedPreluInPlaceOp>(library,
                                       call_with_operands_like_x<FusedPreluInPlaceOp, Tensor&>);
  define_autocast<FusedConvOp>(library, autocast_conv);
  define_autocast<FusedConvIntoOp>(library, autocast_conv_into);
}

}  // namespace trt_ops
