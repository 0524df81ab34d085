// Runs the planner's strategy over the result, window by window.
#include "kernels/cuda/count/cached.cuh"
#include "kernels/cuda/count/in_shared.cuh"
#include "kernels/cuda/count/launchers.cuh"
#include "kernels/cuda/runtime/scratch.h"
#include "kernels/kernels.h"

namespace trt_ops::gpu {
namespace {

constexpr int kThreads = 256, kUnroll = 4;

static_assert(sizeof(Count::Cell) == kCountBytes && sizeof(Sum::Cell) == kSumBytes &&
              sizeof(FixedSum::Cell) == kFixedSumBytes && sizeof(Peak::Cell) == kPeakBytes);

template <class Accumulator>
__global__ void __launch_bounds__(kThreads)
    store_totals(const Accumulator accumulator, const Histogram out, const uint32_t cells) {
  using Total = decltype(accumulator.total(0));
  const uint32_t first = blockIdx.x * kUnroll * kThreads + threadIdx.x;
  await_previous_kernel();
  Total totals[kUnroll];
#pragma unroll
  for (int u = 0; u < kUnroll; ++u) {
    totals[u] = accumulator.total(min(first + u * kThreads, cells - 1));
  }
  out.with_store<Total>([&](auto store) {
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
      if (first + u * kThreads < cells) store(first + u * kThreads, totals[u]);
    }
  });
}

__global__ void __launch_bounds__(kThreads) add_hits(const HashedSum table, const Histogram out) {
  const uint32_t slot = blockIdx.x * kThreads + threadIdx.x;
  await_previous_kernel();
  if (slot >> table.slots_log2 != 0 || table.owners[slot] == 0) return;
  out.with_store<double>([&](auto store) { store(table.owners[slot] - 1, table.total(slot)); });
}

class PlanRunner {
 public:
  explicit PlanRunner(const CountArgs& args)
      : args_(args),
        device_(current_device()),
        workload_(workload_of(args)),
        plan_(plan_count(device_, workload_)) {}

  void run() const {
    const int64_t bins = std::min(args_.bins, plan_.window_cells);
    const int64_t rows = plan_.window_cells / bins;
    for (int64_t row = 0; row < args_.items.rows; row += rows) {
      for (int64_t bin = 0; bin < args_.bins; bin += bins) count(window(row, rows, bin, bins));
    }
  }

 private:
  Window window(int64_t row, int64_t rows, int64_t bin, int64_t bins) const {
    Window window{args_.items,
                  static_cast<uint64_t>(args_.first_bin + bin),
                  static_cast<uint32_t>(std::min(bins, args_.bins - bin)),
                  args_.out,
                  args_.cumulative,
                  workload_.reading};
    Items& items = window.items;
    items.rows = std::min(rows, items.rows - row);
    items.skip_rows(row);
    window.out.data += (row * args_.bins + bin) * workload_.out_bytes;
    return window;
  }

  bool has_totals() const { return plan_.strategy != Strategy::kDirect; }

  void count(const Window& window) const {
    if (plan_.strategy == Strategy::kSparse) return count_sparse(device_, plan_, window);
    if (plan_.strategy == Strategy::kHashed) return sum_hashed(window);
    Scratch scratch;
    char* totals = window.out.data;
    if (has_totals() && !workload_.totals_are_out) {
      scratch = allocate_scratch(total_bytes(window));
      totals = scratch.get();
    }
    if (workload_.deterministic) return sum_deterministically(window, totals);
    if (workload_.weighted) return count_with(window, Sum{reinterpret_cast<double*>(totals)});
    count_with(window, Count{totals, workload_.total_bytes == sizeof(uint64_t)});
  }

  template <class Accumulator>
  void count_with(const Window& window, const Accumulator& accumulator) const {
    if (plan_.strategy == Strategy::kSorted) {
      return count_sorted(device_, ranges(window), window, accumulator);
    }
    const bool zeroes = has_totals() && !(workload_.totals_are_out && window.out.accumulate);
    if (zeroes) zero(device_, {accumulator.totals, total_bytes(window)});
    accumulate(window, accumulator, zeroes);
    if (has_totals() && !workload_.totals_are_out) finish(window, accumulator);
  }

  void sum_hashed(const Window& window) const {
    const int slots_log2 = hash_slots_log2(window.items.rows * window.items.length);
    const uint32_t slots = 1 << slots_log2;
    const Scratch scratch = allocate_scratch(slots * kHashSlotBytes);
    double* const sums = reinterpret_cast<double*>(scratch.get());
    Histogram out = window.out;
    auto* const result = out.dtype == c10::kFloat ? reinterpret_cast<uint32_t*>(out.data) : nullptr;
    const HashedSum table{{sums}, reinterpret_cast<uint32_t*>(sums + slots), slots_log2, result};
    const uint64_t out_bytes = out.accumulate ? 0 : uint64_t{window.cells()} * workload_.out_bytes;
    // The table comes last, so that it stays in L2.
    zero(device_, {out.data, out_bytes}, {sums, uint64_t{slots} * kHashSlotBytes});
    visit_source<true>(window, [&](const auto& source) {
      launch_cached(device_, plan_, window, source, table, /*follows_zeroing=*/true);
    });
    out.accumulate = true;
    launch<add_hits>(device_, {at::ceil_div<uint32_t>(slots, kThreads), kThreads}, table, out);
  }

  void sum_deterministically(const Window& window, char* totals) const {
    auto* const sums = reinterpret_cast<FixedSum::Cell*>(totals);
    auto* const peaks = reinterpret_cast<Peak::Cell*>(sums + window.cells());
    const int limb_bits = 62 - c10::llvm::Log2_64_Ceil(window.items.length);
    const FixedSum sum{sums, peaks, limb_bits};
    zero(device_, {totals, total_bytes(window)});
    accumulate(window, Peak{peaks}, /*follows_zeroing=*/true);
    accumulate(window, sum, /*follows_zeroing=*/false);
    finish(window, sum);
  }

  Ranges ranges(const Window& window) const {
    return plan_ranges(device_, workload_, window.items.rows, window.cells());
  }

  uint64_t total_bytes(const Window& window) const {
    const bool sorted = plan_.strategy == Strategy::kSorted;
    return (sorted ? ranges(window).shared_cells() : window.cells()) * workload_.total_bytes;
  }

  template <class Accumulator>
  void accumulate(const Window& window, const Accumulator& accumulator,
                  bool follows_zeroing) const {
    if constexpr (!Accumulator::kWeighted) {
      if (plan_.strategy == Strategy::kBytes)
        return count_in_bytes(device_, plan_, window, accumulator, follows_zeroing);
      if (window.reading == Reading::kBytePairs && plan_.strategy != Strategy::kCached) {
        return launch_in_shared(device_, plan_, window, BytePairs(window.items), accumulator,
                                follows_zeroing);
      }
    }
    visit_source<Accumulator::kWeighted>(window, [&](const auto& source) {
      if (plan_.strategy == Strategy::kCached) {
        return launch_cached(device_, plan_, window, source, accumulator, follows_zeroing);
      }
      launch_in_shared(device_, plan_, window, source, accumulator, follows_zeroing);
    });
  }

  template <class Accumulator>
  void finish(const Window& window, const Accumulator& accumulator) const {
    const unsigned blocks = at::ceil_div<uint32_t>(window.cells(), kThreads * kUnroll);
    launch<store_totals<Accumulator>>(device_, {blocks, kThreads}, accumulator, window.out,
                                      window.cells());
  }

  const CountArgs& args_;
  const Device& device_;
  const Workload workload_;
  const Plan plan_;
};

}  // namespace

bool counts_cumulatively(const CountArgs& args) {
  const Items& items = args.items;
  if (items.weights.data != nullptr || args.out.binary || args.bins > kMaxScannedBins) {
    return false;
  }
  return items.length <= kMaxScannedItems * items.rows && items.length <= INT32_MAX;
}

void run(const CountArgs& args) { PlanRunner(args).run(); }

}  // namespace trt_ops::gpu
