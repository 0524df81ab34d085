#include "ops/counting_checks.h"
#include "ops/define.h"
#include "ops/rows.h"

namespace trt_ops {
namespace {

std::tuple<Tensor, Tensor, Tensor> counting_sort(const Tensor& x, SymInt size,
                                                 std::optional<at::ScalarType> requested) {
  const at::ScalarType dtype = requested.value_or(at::kLong);
  check_ids("counting_sort", "x", x);
  check_not_negative("counting_sort", "size", size);
  TORCH_CHECK(dtype == at::kLong || dtype == at::kInt, "counting_sort: dtype is ",
              dtype_name(dtype), "; expected int32 or int64");
  if (dtype == at::kInt) check_fits_int32("counting_sort", "dtype is", x.sym_sizes());

  const SymInt length = x.sym_numel();
  Tensor ends = allocate(x, size, dtype);
  Tensor order = allocate(x, length, dtype), inverse = allocate(x, length, dtype);
  if (has_values(x)) {
    const Rows ids = as_rows(x, /*batch_rank=*/0);
    run_kernel(x.device(),
               CountingSortArgs{ids.values, x.numel(), ends.numel(), dtype, mutable_bytes_of(ends),
                                mutable_bytes_of(order), mutable_bytes_of(inverse)});
  } else if (has_values(ends)) {
    ends.zero_();
  }
  return {std::move(ends), std::move(order), std::move(inverse)};
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(torch_trt_ops, library) {
  define<CountingSortOp, counting_sort>(library, "Tensor x, SymInt size, ScalarType? dtype=None",
                                        "(Tensor ends, Tensor order, Tensor inverse)");
}

}  // namespace trt_ops
