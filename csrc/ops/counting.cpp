#include "ops/counting.h"

#include <ATen/Context.h>

#include "ops/mapping.h"
#include "ops/rows.h"

namespace trt_ops {
namespace {

using at::Tensor;

// Scratch is at most the inputs, the result and 16 MB. Some is kept back for allocators' rounding.
constexpr int64_t kFreeScratchBytes = 12 << 20;

}  // namespace

Counting::Counting(const Tensor& ids, const Tensor& weights, int64_t batch_rank)
    : batch_rank_(batch_rank),
      // Order within a row does not matter, so a permuted tensor is read as it lies in memory.
      order_(memory_order(ids, batch_rank)),
      spare_bytes_(kFreeScratchBytes) {
  items_.rows = c10::multiply_integers(ids.sizes().slice(0, batch_rank));
  items_.length = c10::multiply_integers(ids.sizes().slice(batch_rank));
  items_.ids = hold(ids, ids_);
  items_.weights = hold(weights, weights_);
}

void Counting::pair_with(const Tensor& predictions, uint64_t classes, uint64_t ignored) {
  items_.predictions = hold(predictions, predictions_);
  items_.classes = classes;
  items_.ignored = ignored;
}

PerItem Counting::hold(const Tensor& operand, Tensor& holder) {
  if (!operand.defined() || operand.numel() == 0) return {};
  Rows rows = as_rows(operand, order_, batch_rank_);
  // A copy has already spent the scratch that its operand allows.
  if (rows.memory.is_same(operand)) {
    spare_bytes_ += std::min<int64_t>(operand.numel(), int64_t{1} << 50) * operand.element_size();
  }
  holder = std::move(rows.memory);
  return rows.values;
}

int64_t Counting::bins_needed() const {
  if (!ids_.defined()) return 0;
  LargestIdArgs args{items_};
  if (items_.ids.row_stride == items_.length * items_.ids.stride) {
    args.items.length *= std::exchange(args.items.rows, 1);
  }
  const uint64_t largest = run_kernel(ids_.device(), args), range = id_range(ids_.scalar_type());
  if (ids_.scalar_type() == at::kBool) return largest == 0 ? 1 : 2;
  TORCH_CHECK(largest < range || !ids_.is_signed(), "bincount: x holds the id ",
              static_cast<int64_t>(largest - 2 * range),
              "; expected no negative id, or a size so that it is left out");
  TORCH_CHECK(largest < uint64_t{1} << 60, "bincount: x holds the id ", largest,
              "; expected one below 2^60, or a size so that it is left out");
  return largest + 1;
}

CountArgs Counting::arguments(const Tensor& out) const {
  CountArgs args{items_, out.numel() / items_.rows, {mutable_bytes_of(out), out.scalar_type()}};
  args.deterministic = at::globalContext().deterministicAlgorithms();
  args.scratch_bytes = spare_bytes_ + out.nbytes();
  return args;
}

void Counting::write(const Tensor& out, bool binary, bool cumulative) const {
  if (items_.length == 0) return void(out.zero_());
  CountArgs args = arguments(out);
  args.out.binary = binary;
#ifdef TRT_OPS_WITH_CUDA
  args.cumulative = cumulative && out.is_cuda() && gpu::counts_cumulatively(args);
#endif
  if (cumulative && !args.cumulative) return count_then_scan(out, binary);
  run_kernel(out.device(), args);
}

void Counting::count_then_scan(const Tensor& out, bool binary) const {
  if (weights_.defined()) return sum_then_scan(out);
  // Floating counts stay integers until the end, where they can in the result's own memory.
  const at::ScalarType dtype = out.element_size() == 4 ? at::kInt : at::kLong;
  const bool fits = dtype == at::kLong || items_.length <= INT32_MAX;
  const Tensor exact = fits ? out.view(dtype) : allocate(out, out.sym_sizes(), at::kLong);
  write(exact, binary, /*cumulative=*/false);
  exact.cumsum_(-1);
  if (out.is_floating_point()) out.copy_(exact);
}

// Nothing is rounded before the running sum. To keep the float64 sums within the scratch budget,
// the bins are taken a piece at a time.
void Counting::sum_then_scan(const Tensor& out) const {
  if (out.scalar_type() == at::kDouble) {
    run_kernel(out.device(), arguments(out));
    return void(out.cumsum_(-1));
  }
  const int64_t half_budget = arguments(out).scratch_bytes / 2, bins = out.size(-1);
  const int64_t width = std::max<int64_t>(half_budget / sizeof(double) / items_.rows, 1);
  Tensor carry;
  for (int64_t first = 0; first < bins; first += width) {
    const Tensor piece = out.slice(-1, first, first + width);
    const Tensor sums = allocate(out, piece.sym_sizes(), at::kDouble);
    CountArgs args = arguments(sums);
    args.first_bin = first;
    args.scratch_bytes = half_budget;
    run_kernel(out.device(), args);
    if (carry.defined()) sums.select(-1, 0).add_(carry);
    piece.copy_(sums.cumsum_(-1));
    if (first + width < bins) carry = sums.select(-1, -1).clone();
  }
}

void Counting::add_to(const Tensor& out) const {
  if (items_.length == 0) return;
  CountArgs args = arguments(out);
  args.out.accumulate = true;
  run_kernel(out.device(), args);
}

}  // namespace trt_ops
