#pragma once

#include "kernels/formula.h"
#include "kernels/leaky_relu.h"
#include "kernels/view.h"

namespace trt_ops {

struct PreluArgs {
  Traversal<2> traversal;  // x, weight
  c10::ScalarType dtype;
};

struct FusedPreluArgs {
  Traversal<5> traversal;  // x, weight, scale, bias, residual
  c10::ScalarType dtype;
  c10::ScalarType affine_dtype;  // of scale and bias: `dtype`, or float32 beside a 16-bit one
};

template <class T>
struct Prelu : Formula<T, T, T> {
  C10_HOST_DEVICE opmath_type<T> operator()(opmath_type<T> x, opmath_type<T> weight) const {
    return leaky_relu(x, weight);
  }
};

template <class T, class Affine>
struct FusedPrelu : Formula<T, T, T, Affine, Affine, T> {
  using M = opmath_type<T>;
  C10_HOST_DEVICE M operator()(M x, M weight, M scale, M bias, M residual) const {
    return leaky_relu(x * scale + bias + residual, weight);
  }
};

template <class Visitor>
void visit_formula(const PreluArgs& args, Visitor visit) {
  visit_floating(args.dtype, [&](auto tag) { visit(Prelu<TRT_OPS_TYPE_OF(tag)>{}); });
}

template <class Visitor>
void visit_formula(const FusedPreluArgs& args, Visitor visit) {
  visit_floating(args.dtype, [&](auto tag) {
    using T = TRT_OPS_TYPE_OF(tag);
    if (args.affine_dtype == args.dtype) return visit(FusedPrelu<T, T>{});
    visit(FusedPrelu<T, opmath_type<T>>{});
  });
}

}  // namespace trt_ops
