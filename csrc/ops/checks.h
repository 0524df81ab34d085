// Argument checks that several operators share. `op` and the other strings name things in messages.
#pragma once

#include <ATen/core/Tensor.h>

namespace trt_ops {

inline void check_same_device(const char* op, const char* name, const at::Tensor& tensor,
                              const at::Tensor& first) {
  TORCH_CHECK(tensor.device() == first.device(), op, ": ", name, " is on ", tensor.device(),
              "; expected ", first.device(), ", like the first argument");
}

// As Python spells it, such as "float32".
inline std::string dtype_name(at::ScalarType dtype) {
  return std::string(c10::getDtypeNames(dtype).first);
}

// Not the 8-bit and smaller floats, which PyTorch stores but does not compute with.
inline bool is_arithmetic_float(at::ScalarType dtype) {
  return dtype == at::kFloat || dtype == at::kHalf || dtype == at::kBFloat16 ||
         dtype == at::kDouble;
}

// Returns the dimension counted from the front.
inline int64_t checked_dim(const char* op, const char* name, int64_t dim, int64_t rank) {
  TORCH_CHECK(-rank <= dim && dim < rank, op, ": ", name, " is ", dim, "; expected one of the ",
              rank, " dimensions of x, counted from 0 or back from -1");
  return dim < 0 ? dim + rank : dim;
}

inline int64_t checked_batch_dims(const char* op, int64_t batch_dims, int64_t rank,
                                  const char* input = "x") {
  TORCH_CHECK(-rank <= batch_dims && batch_dims <= rank, op, ": batch_dims is ", batch_dims,
              "; expected a value from ", -rank, " to ", rank, " for ", input, " of rank ", rank);
  return batch_dims < 0 ? batch_dims + rank : batch_dims;
}

// Symbolic sizes are asserted equal rather than specialised.
inline bool expect_equal(const c10::SymInt& a, const c10::SymInt& b) {
  return a.sym_eq(b).expect_true(__FILE__, __LINE__);
}

inline bool expect_equal(c10::SymIntArrayRef a, c10::SymIntArrayRef b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](const auto& x, const auto& y) { return expect_equal(x, y); });
}

inline bool is_one(const c10::SymInt& size) { return TORCH_GUARD_OR_FALSE(size.sym_eq(1)); }

inline void check_floating(const char* op, const at::Tensor& x) {
  TORCH_CHECK(is_arithmetic_float(x.scalar_type()), op, ": x has dtype ",
              dtype_name(x.scalar_type()), "; expected float16, bfloat16, float32 or float64");
}

inline void check_like_input(const char* op, const char* name, const at::Tensor& tensor,
                             const at::Tensor& x) {
  check_same_device(op, name, tensor, x);
  TORCH_CHECK(tensor.scalar_type() == x.scalar_type(), op, ": ", name, " has dtype ",
              dtype_name(tensor.scalar_type()), "; expected x's, ", dtype_name(x.scalar_type()));
}

// Returns the dimension of `shape` on which the tensor's last dimension lies.
inline int64_t check_broadcasts(const char* op, const char* name, const at::Tensor& tensor,
                                c10::SymIntArrayRef shape) {
  const int64_t rank = shape.size();
  bool fits = tensor.dim() <= rank;
  for (int64_t d = -1; fits && d >= -tensor.dim(); --d) {
    fits = is_one(tensor.sym_size(d)) || expect_equal(tensor.sym_size(d), shape[rank + d]);
  }
  TORCH_CHECK(fits, op, ": ", name, " has shape ", tensor.sym_sizes(),
              "; expected one that broadcasts to x ", shape);
  return rank - 1;
}

// Refuses a tensor in which two positions may share one address.
void check_writable(const char* op, const char* name, const at::Tensor& written);

// `out` is to receive a result of this shape, with the dtype and device of `x`.
inline void check_destination(const char* op, const at::Tensor& out, const at::Tensor& x,
                              c10::SymIntArrayRef shape) {
  check_like_input(op, "out", out, x);
  TORCH_CHECK(expect_equal(out.sym_sizes(), shape), op, ": out has shape ", out.sym_sizes(),
              "; expected the result's, ", shape);
  check_writable(op, "out", out);
}

// Returns `input` in a form that is safe to read while `written` changes. A definite overlap is
// refused; interleaved views of one buffer, unless they are plainly disjoint, are copied.
at::Tensor apart_from(const char* op, const char* name, const at::Tensor& input,
                      const at::Tensor& written);

}  // namespace trt_ops
