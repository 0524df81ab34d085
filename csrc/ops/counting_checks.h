// Argument rules that bincount, confusion_matrix and counting_sort share.
#pragma once

#include "ops/checks.h"

namespace trt_ops {

inline bool holds_integers(const at::Tensor& tensor) {
  return at::isIntegralType(tensor.scalar_type(), /*includeBool=*/true);
}

inline void check_ids(const char* op, const char* name, const at::Tensor& ids) {
  TORCH_CHECK(holds_integers(ids), op, ": ", name, " has dtype ", dtype_name(ids.scalar_type()),
              "; expected an integer dtype or bool");
}

inline void check_paired(const char* op, const char* name, const at::Tensor& tensor,
                         const at::Tensor& ids) {
  check_same_device(op, name, tensor, ids);
  TORCH_CHECK(expect_equal(tensor.sym_sizes(), ids.sym_sizes()), op, ": ", name, " has shape ",
              tensor.sym_sizes(), "; expected ", ids.sym_sizes(), ", one value for each id");
}

inline void check_weights(const char* op, const at::Tensor& weights, const at::Tensor& ids) {
  check_paired(op, "weights", weights, ids);
  TORCH_CHECK(is_arithmetic_float(weights.scalar_type()) || holds_integers(weights), op,
              ": weights has dtype ", dtype_name(weights.scalar_type()),
              "; expected bool, an integer or a float of 16 bits or more");
}

inline void check_not_negative(const char* op, const char* name, const c10::SymInt& value) {
  TORCH_SYM_CHECK(value.sym_ge(0), op, ": ", name, " is ", value, "; expected 0 or more");
}

inline void check_fits_int32(const char* op, const char* dtype_role, c10::SymIntArrayRef row) {
  const c10::SymInt length = c10::multiply_integers(row);
  // A symbolic length is checked when the program runs, rather than bounded now.
  TORCH_CHECK(length.maybe_as_int().value_or(0) <= INT32_MAX, op, ": ", dtype_role,
              " int32, which a row of ", length, " ids could overflow; expected int64");
}

inline at::ScalarType default_total_dtype(const std::optional<at::Tensor>& weights) {
  if (!weights) return at::kLong;
  return weights->scalar_type() == at::kFloat ? at::kFloat : at::kDouble;
}

}  // namespace trt_ops
