// bincount and bincount_add_.
#include "ops/counting.h"
#include "ops/counting_checks.h"
#include "ops/define.h"

namespace trt_ops {
namespace {

// Checks the ids, the weights, and that `dtype` can hold their totals.
void check_counting(const char* op, const Tensor& x, const OptionalTensor& weights,
                    int64_t batch_rank, const char* dtype_role, at::ScalarType dtype) {
  check_ids(op, "x", x);
  if (weights) {
    check_weights(op, *weights, x);
    TORCH_CHECK(is_arithmetic_float(dtype), op, ": ", dtype_role, " ", dtype_name(dtype),
                "; expected float16, bfloat16, float32 or float64 for sums of weights");
    return;
  }
  TORCH_CHECK(
      dtype == at::kLong || dtype == at::kInt || dtype == at::kFloat || dtype == at::kDouble, op,
      ": ", dtype_role, " ", dtype_name(dtype),
      "; expected int32, int64, float32 or float64 for counts");
  if (dtype == at::kInt) check_fits_int32(op, dtype_role, x.sym_sizes().slice(batch_rank));
}

Tensor bincount(const Tensor& x, const OptionalTensor& weights, SymInt minlength,
                std::optional<SymInt> size, std::optional<at::ScalarType> requested,
                int64_t batch_dims, bool binary, bool cumulative) {
  const int64_t batch_rank = checked_batch_dims("bincount", batch_dims, x.dim());
  const at::ScalarType dtype = requested.value_or(default_total_dtype(weights));
  TORCH_CHECK(!(binary && weights), "bincount: got weights with binary=True; expected only one");
  const bool flags = binary && !cumulative && dtype == at::kBool;
  check_counting("bincount", x, weights, batch_rank, "dtype is", flags ? at::kLong : dtype);
  check_not_negative("bincount", "minlength", minlength);
  if (size) {
    check_not_negative("bincount", "size", *size);
    TORCH_CHECK(expect_equal(minlength, 0), "bincount: minlength is ", minlength, " and size is ",
                *size, "; expected only one of them");
  }

  c10::SmallVector<SymInt, 8> sizes(x.sym_sizes().begin(), x.sym_sizes().begin() + batch_rank);
  if (x.is_meta()) {
    TORCH_CHECK_NOT_IMPLEMENTED(size, "bincount: size is None, so the result's shape depends on ",
                                "the ids, which a meta tensor lacks; expected a size");
    sizes.push_back(*size);
    return allocate(x, sizes, dtype);
  }
  const Counting counting(x, weights.value_or(Tensor()), batch_rank);
  sizes.push_back(size ? *size : minlength.max(counting.bins_needed()));
  Tensor out = allocate(x, sizes, dtype);
  if (has_values(out)) counting.write(out, binary, cumulative);
  return out;
}

Tensor& bincount_add_(Tensor& counts, const Tensor& x, const OptionalTensor& weights) {
  const int64_t batch_rank = counts.dim() - 1;
  check_same_device("bincount_add_", "x", x, counts);
  TORCH_CHECK(
      batch_rank >= 0 && batch_rank <= x.dim() &&
          expect_equal(counts.sym_sizes().slice(0, batch_rank), x.sym_sizes().slice(0, batch_rank)),
      "bincount_add_: counts has shape ", counts.sym_sizes(), "; expected leading dimensions of x ",
      x.sym_sizes(), ", then the bins");
  check_counting("bincount_add_", x, weights, batch_rank, "counts has dtype", counts.scalar_type());
  check_writable("bincount_add_", "counts", counts);

  if (!has_values(counts)) return counts;
  const Counting counting(
      apart_from("bincount_add_", "x", x, counts),
      apart_from("bincount_add_", "weights", weights.value_or(Tensor()), counts), batch_rank);
  const Tensor contiguous = counts.contiguous();
  counting.add_to(contiguous);
  if (!contiguous.is_same(counts)) counts.copy_(contiguous);
  return counts;
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(torch_trt_ops, library) {
  define<BincountOp, bincount>(
      library,
      "Tensor x, Tensor? weights=None, SymInt minlength=0, SymInt? size=None, "
      "ScalarType? dtype=None, int batch_dims=0, bool binary=False, bool cumulative=False");
  define<BincountAddOp, bincount_add_>(library,
                                       "Tensor(a!) counts, Tensor x, Tensor? weights=None");
}

}  // namespace trt_ops
