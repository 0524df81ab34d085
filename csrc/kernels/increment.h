#pragma once

#include "kernels/formula.h"
#include "kernels/view.h"

namespace trt_ops {

// A Python number. Integers stay apart from doubles so that they are exact past 2^53.
struct Number {
  bool is_integer;
  uint64_t bits;
  double real, imag;
};

struct IncrementArgs {
  Traversal<1> traversal;
  c10::ScalarType in_dtype, out_dtype;
  Number inc;
};

// Integers add as unsigned, which wraps around for signed ones too.
template <class Out, class In = Out>
struct Add : Formula<Out, In> {
  opmath_type<Out> inc;
  C10_HOST_DEVICE opmath_type<Out> operator()(opmath_type<In> x) const {
    return static_cast<opmath_type<Out>>(x) + inc;
  }
};

struct AddBool : Formula<uint8_t, BoolByte> {
  bool inc;
  C10_HOST_DEVICE uint8_t operator()(uint8_t x) const { return x | inc; }
};

template <class T>
struct Complex {
  T real, imag;
};

template <class T>
struct AddComplex : Formula<Complex<T>, Complex<T>> {
  opmath_type<T> real, imag;
  C10_HOST_DEVICE Complex<T> operator()(Complex<T> x) const {
    return {T(opmath_type<T>(x.real) + real), T(opmath_type<T>(x.imag) + imag)};
  }
};

// The promotions that have a one-pass kernel: those that a real number causes under the default
// dtype.
inline bool increments_in_one_pass(c10::ScalarType in, c10::ScalarType out) {
  if (in == out || in == c10::kBool) return in == out || out == c10::kLong || out == c10::kFloat;
  return out == c10::kFloat && (in == c10::kByte || c10::isSignedType(in));
}

template <class Visitor>
void visit_formula(const IncrementArgs& args, Visitor visit) {
  const Number& inc = args.inc;
  const c10::ScalarType in = args.in_dtype, out = args.out_dtype;
  if (out == c10::kBool) return visit(AddBool{{}, inc.bits != 0});
  if (in == c10::kBool && out == c10::kLong) return visit(Add<uint64_t, BoolByte>{{}, inc.bits});
  if (c10::isIntegralType(out, /*includeBool=*/false)) {
    return visit_unsigned(c10::elementSize(out), [&](auto tag) {
      using T = TRT_OPS_TYPE_OF(tag);
      visit(Add<T>{{}, static_cast<T>(inc.bits)});
    });
  }
  if (in != out) {
    const float real = inc.real;
    if (in == c10::kBool) return visit(Add<float, BoolByte>{{}, real});
    if (in == c10::kByte) return visit(Add<float, uint8_t>{{}, real});
    return visit_unsigned(c10::elementSize(in), [&](auto tag) {
      visit(Add<float, std::make_signed_t<TRT_OPS_TYPE_OF(tag)>>{{}, real});
    });
  }
  visit_floating(c10::toRealValueType(out), [&](auto tag) {
    using T = TRT_OPS_TYPE_OF(tag);
    // Straight from the integer: going through double would round twice.
    const opmath_type<T> real = !inc.is_integer ? opmath_type<T>(inc.real)
                                : inc.real < 0  ? opmath_type<T>(static_cast<int64_t>(inc.bits))
                                                : opmath_type<T>(inc.bits);
    if (!c10::isComplexType(out)) return visit(Add<T>{{}, real});
    visit(AddComplex<T>{{}, real, opmath_type<T>(inc.imag)});
  });
}

}  // namespace trt_ops
