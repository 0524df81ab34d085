// Counting on the CPU. A task counts one part of one row into private cells for one slab of bins,
// so no atomics are needed and weights always add in the same order.
#include <ATen/Parallel.h>
#include <ATen/ceil_div.h>
#include <c10/core/CPUAllocator.h>
#include <c10/util/bit_cast.h>

#include <cstring>
#include <numeric>

#include "kernels/cpu/decode.h"
#include "kernels/cpu/huge_pages.h"
#include "kernels/kernels.h"

namespace trt_ops::cpu {
namespace {

constexpr int64_t kGrain = 32768;
constexpr int64_t kCachedSlab = 65536;
constexpr int64_t kMaxGroupedBins = 4096;

// Repeats of an id wait for each other's stores unless they go to different copies of the bin.
constexpr int kCopies = 4;
constexpr int64_t kMaxCopiedBins = 2048;

c10::DataPtr allocate_cells(size_t bytes) {
  c10::DataPtr memory = c10::GetCPUAllocator()->allocate(bytes);
  advise_huge_pages(memory.get(), bytes);
  return memory;
}

template <class Total>
Total term(const double* weights, int64_t i) {
  return std::is_integral_v<Total> ? Total{1} : static_cast<Total>(weights[i]);
}

// Leaves the totals of items [begin, end) in cells[0, slab.bins).
template <class Cell, int Copies>
void count_part(const Problem& problem, int64_t row, int64_t begin, int64_t end, Slab slab,
                Cell* __restrict cells) {
  std::fill_n(cells, (slab.bins + 1) * Copies, 0);
  for_each_block(problem, row, begin, end, slab, [=](auto* keys, auto* weights, int64_t count) {
    const auto add = [&](int64_t i, int copy) {
      cells[size_t{keys[i]} * Copies + copy % Copies] += term<Cell>(weights, i);
    };
    int64_t i = 0;
    for (; i + kCopies <= count; i += kCopies) {
      for (int copy = 0; copy < kCopies; ++copy) add(i + copy, copy);
    }
    for (; i < count; ++i) add(i, 0);
  });
  if constexpr (Copies > 1) {
    for (uint32_t bin = 0; bin < slab.bins; ++bin) {
      cells[bin] = std::accumulate(cells + bin * Copies, cells + (bin + 1) * Copies, Cell{0});
    }
  }
}

// With far fewer items than bins, private cells would cost more than the counting. This zeroes the
// result, and calls `count_rows(first, last)` to add to it.
template <class CountRows>
void count_in_result(const Problem& problem, CountRows count_rows) {
  const Items& items = problem.items;
  if (!problem.out.accumulate) {
    const int64_t bytes = items.rows * problem.bins * c10::elementSize(problem.out.dtype);
    at::parallel_for(0, bytes, 4 * kGrain, [&](int64_t begin, int64_t end) {
      std::memset(problem.out.data + begin, 0, end - begin);
    });
  }
  at::parallel_for(0, items.rows, at::ceil_div(kGrain, items.length + kBlock), count_rows);
}

// Calls `add(bin, term)` for each item of a row that has a bin.
template <class Total, class Add>
void for_each_item(const Problem& problem, int64_t row, Add add) {
  const Slab all{0, static_cast<uint32_t>(problem.bins)};
  for_each_block(problem, row, 0, problem.items.length, all,
                 [&](auto* keys, auto* weights, int64_t count) {
                   for (int64_t i = 0; i < count; ++i) {
                     if (keys[i] < all.bins) add(keys[i], term<Total>(weights, i));
                   }
                 });
}

template <class Total>
void add_in_result(const Problem& problem) {
  count_in_result(problem, [&](int64_t row, int64_t last) {
    for (; row < last; ++row) {
      Total* const totals = reinterpret_cast<Total*>(problem.out.data) + row * problem.bins;
      for_each_item<Total>(problem, row, [=](uint32_t bin, Total term) { totals[bin] += term; });
    }
  });
}

// float32 totals would stall, so each bin that is hit gets a float64 one in a list, and until the
// row ends holds its place in that list. Other bits cannot pass for a place: the entry names its
// bin.
void sum_in_list(const Problem& problem) {
  count_in_result(problem, [&](int64_t row, int64_t last) {
    const int64_t length = problem.items.length;
    const c10::DataPtr memory = allocate_cells(length * (sizeof(double) + sizeof(uint32_t)));
    double* const totals = static_cast<double*>(memory.get());
    uint32_t* const bins = reinterpret_cast<uint32_t*>(totals + length);
    for (; row < last; ++row) {
      uint32_t* const cells = reinterpret_cast<uint32_t*>(problem.out.data) + row * problem.bins;
      uint32_t listed = 0;
      for_each_item<double>(problem, row, [&](uint32_t bin, double weight) {
        const uint32_t place = cells[bin] - 1;
        if (place < listed && bins[place] == bin) {
          totals[place] += weight;
        } else {
          bins[listed] = bin;
          totals[listed] = c10::bit_cast<float>(cells[bin]) + weight;
          cells[bin] = ++listed;
        }
      });
      for (uint32_t place = 0; place < listed; ++place) {
        cells[bins[place]] = c10::bit_cast<uint32_t>(static_cast<float>(totals[place]));
      }
    }
  });
}

template <class Cell>
class Counter {
 public:
  explicit Counter(const Problem& args) : args_(args), items_(args.items) {
    const int64_t threads = at::get_num_threads();
    // However many threads share the scratch, a group of short rows must fit one slab.
    const int64_t affordable =
        std::max(kMaxGroupedBins, args.scratch_bytes / threads / int64_t{2 * sizeof(Cell)});
    // Cells stay in cache while rereading the ids for each slab is cheaper than missing it.
    const int64_t useful = std::max(kCachedSlab, 2 * items_.length);
    slab_bins_ = std::min({args.bins, useful, affordable, int64_t{1} << 30});
    slabs_ = at::ceil_div(args.bins, slab_bins_);
    const int64_t worthwhile_parts = items_.length / std::max(kGrain, slab_bins_ / 2);
    parts_ =
        items_.rows * slabs_ >= threads ? 1 : std::clamp<int64_t>(worthwhile_parts, 1, threads);
    copied_ = slab_bins_ <= kMaxCopiedBins && items_.length / parts_ >= 4 * kCopies * slab_bins_;
    // Padded so that no two threads share a cache line.
    part_cells_ = at::round_up<int64_t>((slab_bins_ + 1) * (copied_ ? kCopies : 1), 32);
  }

  void run() const {
    const int64_t tasks = items_.rows * slabs_;
    if (parts_ > 1) return run_tasks(0, tasks);
    const int64_t grain = at::ceil_div(kGrain, items_.length + slab_bins_);
    at::parallel_for(0, tasks, grain, [&](int64_t begin, int64_t end) { run_tasks(begin, end); });
  }

 private:
  void run_tasks(int64_t begin, int64_t end) const {
    const c10::DataPtr memory = allocate_cells(parts_ * part_cells_ * sizeof(Cell));
    Cell* const cells = static_cast<Cell*>(memory.get());
    for (int64_t task = begin; task < end; ++task) {
      const int64_t row = task / slabs_, first = task % slabs_ * slab_bins_;
      const Slab slab{static_cast<uint64_t>(first),
                      static_cast<uint32_t>(std::min(slab_bins_, args_.bins - first))};
      const int64_t out_index = row * args_.bins + first;
      if (parts_ == 1) {
        count(row, 0, slab, cells);
        store(cells, 0, slab.bins, out_index);
        continue;
      }
      at::parallel_for(0, parts_, 1, [&](int64_t part, int64_t last) {
        for (; part < last; ++part) count(row, part, slab, cells + part * part_cells_);
      });
      at::parallel_for(0, slab.bins, kGrain,
                       [&](int64_t bin, int64_t last) { store(cells, bin, last, out_index); });
    }
  }

  void count(int64_t row, int64_t part, Slab slab, Cell* cells) const {
    const int64_t share = at::ceil_div(items_.length, parts_);
    const int64_t begin = part * share, end = std::min(begin + share, items_.length);
    (copied_ ? count_part<Cell, kCopies> : count_part<Cell, 1>)(args_, row, begin, end, slab,
                                                                cells);
  }

  void store(Cell* cells, int64_t begin, int64_t end, int64_t out_index) const {
    with_best_isa([&](auto) {
      for (int64_t part = 1; part < parts_; ++part) {
        const Cell* const other = cells + part * part_cells_;
        for (int64_t bin = begin; bin < end; ++bin) cells[bin] += other[bin];
      }
      args_.out.with_store<Cell>([=](auto store) {
        for (int64_t bin = begin; bin < end; ++bin) store(out_index + bin, cells[bin]);
      });
    });
  }

  const Problem& args_;
  const Items& items_;
  int64_t slab_bins_, slabs_, parts_, part_cells_;
  bool copied_;
};

void count(const Problem& problem) {
  const bool weighted = problem.items.weights.data != nullptr;
  const c10::ScalarType dtype = problem.out.dtype;
  // The list of a row's bins is then no larger than its result.
  if (3 * problem.items.length < problem.bins && problem.bins <= INT32_MAX) {
    if (weighted && dtype == c10::kFloat) return sum_in_list(problem);
    if (problem.totals_fit_result()) {
      if (weighted) return add_in_result<double>(problem);
      return dtype == c10::kLong ? add_in_result<uint64_t>(problem)
                                 : add_in_result<uint32_t>(problem);
    }
  }
  if (weighted) return Counter<double>(problem).run();
  if (problem.items.length > UINT32_MAX) return Counter<uint64_t>(problem).run();
  Counter<uint32_t>(problem).run();
}

}  // namespace

void run(const CountArgs& args) {
  // A short row costs more to set up than to count, so adjoining ones are counted as one.
  const Items& items = args.items;
  const auto adjoins = [&](const PerItem& column) {
    return column.row_stride == items.length * column.stride;
  };
  const int64_t group = std::min({items.rows, kBlock / items.length, kMaxGroupedBins / args.bins});
  if (group < 2 || !adjoins(items.ids) || !adjoins(items.predictions) || !adjoins(items.weights)) {
    return count(Problem(args));
  }
  const int64_t groups = items.rows / group, rest = items.rows % group;
  count(Problem(args, 0, groups, group));
  if (rest > 0) count(Problem(args, groups * group, 1, rest));
}

uint64_t run(const LargestIdArgs& args) {
  const Items& items = args.items;
  const auto largest_between = [&](int64_t begin, int64_t end, uint64_t largest) {
    with_best_isa([&](auto) {
      visit_unsigned(c10::elementSize(items.ids.dtype), [&](auto tag) {
        TRT_OPS_TYPE_OF(tag) top = 0;
        for (int64_t count; begin < end; begin += count) {
          const int64_t row = begin / items.length, first = begin % items.length;
          count = std::min(end - begin, items.length - first);
          for_each<decltype(top)>(items.ids, row, first, count,
                                  [&](int64_t, auto id) { top = std::max(top, id); });
        }
        largest = std::max<uint64_t>(largest, top);
      });
    });
    return largest;
  };
  return at::parallel_reduce(0, items.rows * items.length, kGrain, uint64_t{0}, largest_between,
                             [](uint64_t a, uint64_t b) { return std::max(a, b); });
}

}  // namespace trt_ops::cpu
