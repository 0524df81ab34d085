#include "ops/checks.h"
#include "ops/define.h"
#include "ops/mapping.h"

namespace trt_ops {
namespace {

using Mode = std::optional<std::string_view>;

// These two return the dimension of x on which the tensor's last dimension lies.
int64_t check_per_channel(const char* op, const char* name, const Tensor& tensor, const Tensor& x,
                          int64_t dim) {
  dim = checked_dim(op, "dim", dim, x.dim());
  TORCH_CHECK(expect_equal(tensor.sym_sizes(), x.sym_sizes().slice(dim, 1)), op, ": ", name,
              " has shape ", tensor.sym_sizes(), "; expected [", x.sym_size(dim),
              "], one value for each channel in dimension ", dim, " of x ", x.sym_sizes());
  return dim;
}

int64_t check_weight(const char* op, const Tensor& weight, const Tensor& x, Mode mode,
                     int64_t dim) {
  check_like_input(op, "weight", weight, x);
  if (!mode)
    mode = is_one(weight.sym_numel()) ? "scalar" : weight.dim() == 1 ? "channel" : "element";
  if (*mode == "channel") return check_per_channel(op, "weight", weight, x, dim);
  if (*mode == "element") return check_broadcasts(op, "weight", weight, x.sym_sizes());
  TORCH_CHECK(*mode == "scalar", op, ": mode is '", *mode,
              "'; expected 'scalar', 'channel', 'element' or None");
  TORCH_CHECK(expect_equal(weight.sym_numel(), 1), op, ": weight has shape ", weight.sym_sizes(),
              "; expected one element in scalar mode");
  return 0;
}

void run_prelu(const Tensor& out, const Tensor& x, const Tensor& weight, int64_t weight_dim) {
  if (!has_values(out)) return;
  const Mapping mapping(out);
  run_kernel(x.device(),
             PreluArgs{mapping.traversal(mapping.view(x), mapping.view(weight, weight_dim)),
                       x.scalar_type()});
}

Tensor prelu(const Tensor& x, const Tensor& weight, Mode mode, int64_t dim) {
  check_floating("prelu", x);
  const int64_t weight_dim = check_weight("prelu", weight, x, mode, dim);
  Tensor out = allocate_like(x, x.scalar_type());
  run_prelu(out, x, weight, weight_dim);
  return out;
}

Tensor& prelu_(Tensor& x, const Tensor& weight, Mode mode, int64_t dim) {
  check_floating("prelu_", x);
  const int64_t weight_dim = check_weight("prelu_", weight, x, mode, dim);
  check_writable("prelu_", "x", x);
  run_prelu(x, x, apart_from("prelu_", "weight", weight, x), weight_dim);
  return x;
}

// The checked arguments of fused_prelu or fused_prelu_.
class FusedPreluCall {
 public:
  FusedPreluCall(const char* op, const Tensor& x, const OptionalTensor& weight,
                 const OptionalTensor& scale, const OptionalTensor& bias,
                 const OptionalTensor& residual, int64_t dim)
      : op_(op), x_(x) {
    check_floating(op, x);
    if (weight) weight_ = {*weight, check_weight(op, *weight, x, std::nullopt, dim)};
    if (scale) scale_ = checked_affine("scale", *scale, dim);
    if (bias) bias_ = checked_affine("bias", *bias, dim);
    if (residual) {
      check_like_input(op, "residual", *residual, x);
      residual_ = {*residual, check_broadcasts(op, "residual", *residual, x.sym_sizes())};
    }
  }

  void prepare_in_place() {
    check_writable(op_, "x", x_);
    weight_.tensor = apart_from(op_, "weight", weight_.tensor, x_);
    scale_.tensor = apart_from(op_, "scale", scale_.tensor, x_);
    bias_.tensor = apart_from(op_, "bias", bias_.tensor, x_);
    residual_.tensor = apart_from(op_, "residual", residual_.tensor, x_);
  }

  void run(const Tensor& out) {
    if (!has_values(out)) return;
    // The kernels read scale and bias in one dtype: the wider of the two and x's.
    at::ScalarType affine = x_.scalar_type();
    for (const Tensor* part : {&scale_.tensor, &bias_.tensor}) {
      if (part->defined()) affine = c10::promoteTypes(affine, part->scalar_type());
    }
    for (Tensor* part : {&scale_.tensor, &bias_.tensor}) {
      if (part->defined() && part->scalar_type() != affine) *part = part->to(affine);
    }
    const Mapping mapping(out);
    const auto view = [&](const PlacedTensor& operand, double neutral) {
      return operand.tensor.defined() ? mapping.view(operand.tensor, operand.last_dim)
                                      : View{nullptr, {}, neutral};
    };
    // Adding -0 leaves every value as it is; adding +0 would change -0.
    run_kernel(x_.device(),
               FusedPreluArgs{mapping.traversal(mapping.view(x_), view(weight_, 1), view(scale_, 1),
                                                view(bias_, -0.0), view(residual_, -0.0)),
                              x_.scalar_type(), affine});
  }

 private:
  struct PlacedTensor {
    Tensor tensor;
    int64_t last_dim;  // the dimension of x on which its last one lies
  };

  PlacedTensor checked_affine(const char* name, const Tensor& tensor, int64_t dim) const {
    check_same_device(op_, name, tensor, x_);
    TORCH_CHECK(tensor.scalar_type() == x_.scalar_type() || tensor.scalar_type() == at::kFloat, op_,
                ": ", name, " has dtype ", dtype_name(tensor.scalar_type()),
                "; expected float32 or x's, ", dtype_name(x_.scalar_type()));
    return {tensor, check_per_channel(op_, name, tensor, x_, dim)};
  }

  const char* op_;
  const Tensor& x_;
  PlacedTensor weight_, scale_, bias_, residual_;
};

Tensor fused_prelu(const Tensor& x, const OptionalTensor& weight, const OptionalTensor& scale,
                   const OptionalTensor& bias, const OptionalTensor& residual, int64_t dim) {
  FusedPreluCall call("fused_prelu", x, weight, scale, bias, residual, dim);
  Tensor out = allocate_like(x, x.scalar_type());
  call.run(out);
  return out;
}

Tensor& fused_prelu_(Tensor& x, const OptionalTensor& weight, const OptionalTensor& scale,
                     const OptionalTensor& bias, const OptionalTensor& residual, int64_t dim) {
  FusedPreluCall call("fused_prelu_", x, weight, scale, bias, residual, dim);
  call.prepare_in_place();
  call.run(x);
  return x;
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(torch_trt_ops, library) {
  const std::string plain = " x, Tensor weight, str? mode=None, int dim=1";
  define<PreluOp, prelu>(library, "Tensor" + plain);
  define<PreluInPlaceOp, prelu_>(library, "Tensor(a!)" + plain);

  const std::string fused =
      " x, Tensor? weight, Tensor? scale=None, Tensor? bias=None, Tensor? residual=None, int dim=1";
  define<FusedPreluOp, fused_prelu>(library, "Tensor" + fused);
  define<FusedPreluInPlaceOp, fused_prelu_>(library, "Tensor(a!)" + fused);
}

}  // namespace trt_ops
