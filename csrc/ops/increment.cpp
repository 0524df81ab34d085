#include <ATen/core/Formatting.h>
#include <ATen/native/TypeProperties.h>

#include "ops/checks.h"
#include "ops/define.h"
#include "ops/mapping.h"

namespace trt_ops {
namespace {

at::ScalarType result_dtype(const char* op, const Tensor& x, const at::Scalar& inc) {
  const at::ScalarType dtype = x.scalar_type();
  const bool integral = at::isIntegralType(dtype, /*includeBool=*/true);
  TORCH_CHECK(integral || is_arithmetic_float(dtype) || at::isComplexType(dtype), op,
              ": x has dtype ", dtype_name(dtype),
              "; expected bool, an integer, a float of 16 bits or more, or a complex dtype");
  // at::result_type would wrap `inc` in a tensor first.
  using at::native::update_result_type_state;
  return at::native::result_type(update_result_type_state(inc, update_result_type_state(x, {})));
}

Number as_number(const at::Scalar& inc) {
  const c10::complex<double> value = inc.toComplexDouble();
  if (!inc.isIntegral(/*includeBool=*/true)) return {false, 0, value.real(), value.imag()};
  const uint64_t bits = value.real() < 0 ? inc.toLong() : inc.toUInt64();
  return {true, bits, value.real(), 0};
}

void increment_into(const Tensor& out, const Tensor& x, const at::Scalar& inc) {
  if (!has_values(out)) return;
  const bool one_pass = increments_in_one_pass(x.scalar_type(), out.scalar_type());
  const Tensor& in = one_pass ? x : out.copy_(x);
  const Mapping mapping(out);
  run_kernel(x.device(), IncrementArgs{mapping.traversal(mapping.view(in)), in.scalar_type(),
                                       out.scalar_type(), as_number(inc)});
}

Tensor increment(const Tensor& x, const at::Scalar& inc) {
  Tensor out = allocate_like(x, result_dtype("increment", x, inc));
  increment_into(out, x, inc);
  return out;
}

Tensor& increment_(Tensor& x, const at::Scalar& inc) {
  const at::ScalarType dtype = result_dtype("increment_", x, inc);
  TORCH_CHECK(dtype == x.scalar_type(), "increment_: inc is ", inc, ", which would turn x from ",
              dtype_name(x.scalar_type()), " into ", dtype_name(dtype),
              "; expected a number of x's own kind");
  check_writable("increment_", "x", x);
  increment_into(x, x, inc);
  return x;
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(torch_trt_ops, library) {
  define<IncrementOp, increment>(library, "Tensor x, Scalar inc=1");
  define<IncrementInPlaceOp, increment_>(library, "Tensor(a!) x, Scalar inc=1");
}

}  // namespace trt_ops
