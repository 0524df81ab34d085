// Private operators through which tests and benchmarks see and force the GPU's counting plans.
#include <torch/library.h>

#include "kernels/cuda/count/plan.h"

namespace trt_ops {
namespace {

// For contiguous inputs on a GPU as described. It needs no real one.
c10::Dict<std::string, int64_t> plan_count(int64_t rows, int64_t length, int64_t bins,
                                           at::ScalarType ids,
                                           std::optional<at::ScalarType> weights,
                                           at::ScalarType dtype, bool deterministic,
                                           int64_t scratch_bytes, int64_t multiprocessors,
                                           int64_t shared_bytes, int64_t l2_bytes) {
  TORCH_CHECK(std::min({rows, length, bins, multiprocessors}) > 0 && shared_bytes >= 1 << 16 &&
                  scratch_bytes >= 1 << 20,
              "_plan_count: got a problem or a GPU that is too small");
  static constexpr char kUnread = 0;
  CountArgs args{{}, bins, {nullptr, dtype}, false, deterministic, scratch_bytes};
  args.items.ids = {&kUnread, ids, length, 1};
  if (weights) args.items.weights = {&kUnread, *weights, length, 1};
  args.items.rows = rows, args.items.length = length;
  const gpu::Device device{0, 0, int(multiprocessors), int(shared_bytes), int(l2_bytes)};
  const gpu::Workload workload = gpu::workload_of(args);
  const gpu::Plan plan = gpu::plan_count(device, workload);

  c10::Dict<std::string, int64_t> facts;
  const auto report = [&](std::initializer_list<std::pair<const char*, int64_t>> named) {
    for (const auto& [name, value] : named) facts.insert(name, value);
  };
  report({{"window_cells", plan.window_cells},
          {"parts", plan.parts},
          {"slab_bins", plan.slab_bins},
          {"lanes", plan.lanes},
          {"teams", plan.teams},
          {"copies", plan.copies},
          {"slots", int64_t{1} << plan.slots_log2},
          {"shared_bytes", plan.shared_bytes},
          {"cell_bytes", workload.cell_bytes},
          {"estimated_ns", 1000 * plan.estimated_us}});
  if (plan.strategy != gpu::Strategy::kSorted) return facts;
  const int64_t window_bins = std::min(bins, plan.window_cells);
  const int64_t window_rows = std::min(rows, plan.window_cells / window_bins);
  const gpu::Ranges ranges =
      gpu::plan_ranges(device, workload, window_rows, window_rows * window_bins);
  report({{"ranges", ranges.count},
          {"range_bins", ranges.bins},
          {"tile_items", ranges.tile_items},
          {"tiles", ranges.tiles},
          {"sorting_bytes", ranges.sorting_bytes(workload.sorted_bytes)}});
  return facts;
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(torch_trt_ops, library) {
  library.def("_force_count_strategy(str name) -> str", &gpu::force_strategy);
  library.def(
      "_plan_count(int rows, int length, int bins, ScalarType ids, ScalarType? weights, "
      "ScalarType dtype, bool deterministic, int scratch_bytes, int multiprocessors, "
      "int shared_bytes, int l2_bytes) -> Dict(str, int)",
      &plan_count);
}

}  // namespace trt_ops
