// Runs the planner's strategy over the result, window by window.
#include "kernels/cuda/count/cached.cuh"
#include "kernels/cuda/count/in_shared.cuh"
#include "kernels/cuda/count/sorted.cuh"
#include "kernels/kernels.h"

namespace trt_ops::gpu {
namespace {

using tuning::kMapThreads;
constexpr int kUnroll = 4;
constexpr uint64_t kZeroedBytes = kMapThreads * kUnroll * kVectorBytes;  // by one block

// A kernel, not a memset, so that the counting can start beside it.
__global__ void __launch_bounds__(kMapThreads) zero_bytes(char* data, uint64_t bytes) {
  await_previous_kernel();
  release_next_kernel();
  char* const begin = data + blockIdx.x * kZeroedBytes;
  const uint32_t mine = min(bytes - blockIdx.x * kZeroedBytes, kZeroedBytes);
  const uint32_t lead =
      min(mine, static_cast<uint32_t>(-reinterpret_cast<uintptr_t>(begin) % kVectorBytes));
  const uint32_t vectors = (mine - lead) / kVectorBytes, trail = lead + vectors * kVectorBytes;
  for (uint32_t i = threadIdx.x; i < vectors; i += kMapThreads) {
    reinterpret_cast<uint4*>(begin + lead)[i] = {};
  }
  if (threadIdx.x < lead) begin[threadIdx.x] = 0;
  if (trail + threadIdx.x < mine) begin[trail + threadIdx.x] = 0;
}

template <class Accumulator>
__global__ void __launch_bounds__(kMapThreads)
    store_totals(const Accumulator accumulator, const Histogram out, const uint32_t cells) {
  using Total = decltype(accumulator.total(0));
  const uint32_t first = blockIdx.x * kUnroll * kMapThreads + threadIdx.x;
  await_previous_kernel();
  Total totals[kUnroll];
#pragma unroll
  for (int u = 0; u < kUnroll; ++u) {
    totals[u] = accumulator.total(min(first + u * kMapThreads, cells - 1));
  }
  out.with_store<Total>([&](auto store) {
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
      if (first + u * kMapThreads < cells) store(first + u * kMapThreads, totals[u]);
    }
  });
}

__global__ void __launch_bounds__(kMapThreads)
    store_hits(const HashedSum table, const Histogram out) {
  const uint32_t slot = blockIdx.x * kMapThreads + threadIdx.x;
  await_previous_kernel();
  if (slot >> table.slots_log2 != 0 || table.owners[slot] == 0) return;
  out.with_store<double>([&](auto store) { store(table.owners[slot] - 1, table.total(slot)); });
}

Workload workload_of(const CountArgs& args) {
  const Items& items = args.items;
  const auto bytes = [](const PerItem& column) -> int {
    return column.data == nullptr ? 0 : c10::elementSize(column.dtype);
  };
  Workload w{items.rows, items.length, args.bins};
  w.weighted = items.weights.data != nullptr;
  w.needs_totals = w.weighted && args.deterministic;
  w.totals_are_out = args.totals_fit_result() && !w.needs_totals;
  w.cumulative = args.cumulative;
  w.scratch_bytes = args.scratch_bytes;
  w.item_bytes = bytes(items.ids) + bytes(items.predictions) + bytes(items.weights);
  w.out_bytes = c10::elementSize(args.out.dtype);
  w.tile_items = is_packed(items, args.first_bin + args.bins) && !w.weighted
                     ? kAdjacentLoads * kVectorBytes / w.item_bytes
                     : kLoadBatch;
  w.sorted_bytes = sizeof(uint16_t);
  if (w.needs_totals) {
    w.cell_bytes = sizeof(FixedSum::Cell);
    w.total_bytes = sizeof(FixedSum::Cell) + sizeof(Peak::Cell);
  } else if (w.weighted) {
    w.cell_bytes = w.total_bytes = sizeof(Sum::Cell);
    w.sorted_bytes += sorts_as_float(items.weights.dtype) ? sizeof(float) : sizeof(double);
  } else {
    w.cell_bytes = sizeof(Count::Cell);
    w.total_bytes = w.totals_are_out ? w.out_bytes : items.length > UINT32_MAX ? 8 : 4;
  }
  return w;
}

class Counter {
 public:
  explicit Counter(const CountArgs& args)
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
    Window window{args_.items, static_cast<uint64_t>(args_.first_bin + bin),
                  static_cast<uint32_t>(std::min(bins, args_.bins - bin)), args_.out,
                  args_.cumulative};
    Items& items = window.items;
    items.rows = std::min(rows, items.rows - row);
    items.skip_rows(row);
    window.out.data += (row * args_.bins + bin) * workload_.out_bytes;
    return window;
  }

  int64_t end_bin() const { return args_.first_bin + args_.bins; }

  bool has_totals() const { return plan_.strategy != Strategy::kDirect; }

  void count(const Window& window) const {
    if (plan_.strategy == Strategy::kHashed) return sum_hashed(window);
    Scratch scratch;
    char* totals = window.out.data;
    if (has_totals() && !workload_.totals_are_out) {
      scratch = allocate_scratch(total_bytes(window));
      totals = scratch.get();
    }
    if (workload_.needs_totals) return sum_deterministically(window, totals);
    if (workload_.weighted) return count_with(window, Sum{reinterpret_cast<double*>(totals)});
    count_with(window, Count{totals, workload_.total_bytes == sizeof(uint64_t)});
  }

  template <class Accumulator>
  void count_with(const Window& window, const Accumulator& accumulator) const {
    if (plan_.strategy == Strategy::kSorted) {
      return count_sorted(device_, window, end_bin(), accumulator);
    }
    const bool zeroes = has_totals() && !(workload_.totals_are_out && window.out.accumulate);
    if (zeroes) zero(accumulator.totals, total_bytes(window));
    accumulate(window, accumulator, zeroes);
    if (has_totals() && !workload_.totals_are_out) finish(window, accumulator);
  }

  void sum_hashed(const Window& window) const {
    const int slots_log2 = hash_slots_log2(window.items.rows * window.items.length);
    const uint32_t slots = 1 << slots_log2;
    const Scratch scratch = allocate_scratch(slots * kHashSlotBytes);
    double* const sums = reinterpret_cast<double*>(scratch.get());
    const HashedSum table{{sums}, reinterpret_cast<uint32_t*>(sums + slots), slots_log2};
    zero(sums, slots * kHashSlotBytes);
    visit_source<true>(window.items, end_bin(), [&](const auto& source) {
      launch_cached(device_, plan_, window, source, table, /*follows_zeroing=*/true);
    });
    if (!window.out.accumulate) {
      zero(window.out.data, uint64_t{window.cells()} * workload_.out_bytes);
    }
    launch<store_hits>(device_, {at::ceil_div<uint32_t>(slots, kMapThreads), kMapThreads}, table,
                       window.out);
  }

  void sum_deterministically(const Window& window, char* totals) const {
    auto* const sums = reinterpret_cast<FixedSum::Cell*>(totals);
    auto* const peaks = reinterpret_cast<Peak::Cell*>(sums + window.cells());
    const int limb_bits = 62 - c10::llvm::Log2_64_Ceil(window.items.length);
    const FixedSum sum{sums, peaks, limb_bits};
    zero(totals, total_bytes(window));
    accumulate(window, Peak{peaks}, /*follows_zeroing=*/true);
    accumulate(window, sum, /*follows_zeroing=*/false);
    finish(window, sum);
  }

  uint64_t total_bytes(const Window& window) const {
    if (plan_.strategy != Strategy::kSorted)
      return uint64_t{window.cells()} * workload_.total_bytes;
    const Ranges ranges = plan_ranges(device_, workload_.cell_bytes, window.items.rows,
                                      window.items.length, window.cells());
    return ranges.shared_cells() * workload_.total_bytes;
  }

  void zero(void* data, uint64_t bytes) const {
    const unsigned blocks = at::ceil_div(bytes, kZeroedBytes);
    launch<zero_bytes>(device_, {blocks, kMapThreads}, static_cast<char*>(data), bytes);
  }

  template <class Accumulator>
  void accumulate(const Window& window, const Accumulator& accumulator,
                  bool follows_zeroing) const {
    visit_source<Accumulator::kWeighted>(window.items, end_bin(), [&](const auto& source) {
      if (plan_.strategy == Strategy::kCached) {
        return launch_cached(device_, plan_, window, source, accumulator, follows_zeroing);
      }
      launch_in_shared(device_, plan_, window, source, accumulator, follows_zeroing);
    });
  }

  template <class Accumulator>
  void finish(const Window& window, const Accumulator& accumulator) const {
    const unsigned blocks = at::ceil_div<uint32_t>(window.cells(), kMapThreads * kUnroll);
    launch<store_totals<Accumulator>>(device_, {blocks, kMapThreads}, accumulator, window.out,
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
  if (items.weights.data != nullptr || args.out.binary || args.bins > tuning::kMaxScannedBins) {
    return false;
  }
  return items.length <= tuning::kMaxScannedItems * items.rows && items.length <= INT32_MAX;
}

void run(const CountArgs& args) { Counter(args).run(); }

}  // namespace trt_ops::gpu
