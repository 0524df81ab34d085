// A task counts one part of one row into cells of its own, for one slab of the bins. The cells hold
// integers or float64 sums. The parts' cells are then added up, and stored in the result's dtype.
#include <ATen/Parallel.h>
#include <ATen/ceil_div.h>

#include "kernels/cpu/add_block.h"
#include "kernels/cpu/scratch.h"
#include "kernels/cpu/sorted_ids.h"
#include "kernels/cpu/vectors.h"

namespace trt_ops::cpu {
namespace {

constexpr int64_t kCachedSlabBins = 65536, kSortedSlabBins = 16384;

// Repeats of an id wait for each other's stores unless they go to different copies of the bin.
constexpr int kCopies = 4;
constexpr int64_t kMaxCopiedBytes = 32768;

// Leaves the totals of items [begin, end) in cells[0, slab.bins).
template <class Cell, int Copies>
void count_part(const CountProblem& problem, int64_t row, int64_t begin, int64_t end, Slab slab,
                Cell* __restrict cells) {
  const int64_t copy_cells = slab.bins + kSpareCells;
  std::fill_n(cells, copy_cells * Copies, 0);
  const auto count_block = [=](auto block) {
    add_block<Cell>(block, slab.bins, [=](int64_t i, int lane) -> Cell& {
      return (cells + lane % Copies * copy_cells)[block.cell(i, slab.bins)];
    });
  };
  with_best_isa([&](auto) {
    for_each_block<Cell>(problem, row, begin, end, slab, count_block);
    for (int copy = 1; copy < Copies; ++copy) {
      for (uint32_t bin = 0; bin < slab.bins; ++bin) cells[bin] += cells[copy * copy_cells + bin];
    }
  });
}

template <class Cell>
class PrivateCells {
 public:
  PrivateCells(const CountProblem& problem, bool sorted)
      : problem_(problem), items_(problem.items), sorted_(sorted) {
    const int64_t threads = at::get_num_threads();
    // However many threads share the scratch, a bundle must fit one slab.
    const int64_t affordable =
        std::max(kMaxBundleCells, problem.scratch_bytes / threads / int64_t{2 * sizeof(Cell)});
    // Cells stay in cache while rereading the ids for each slab is cheaper than missing it.
    // Sorted ids are not reread.
    const int64_t useful = sorted ? kSortedSlabBins : std::max(kCachedSlabBins, 2 * items_.length);
    slab_bins_ = std::min({problem.bins, useful, affordable, int64_t{1} << 30});
    slabs_ = at::ceil_div(problem.bins, slab_bins_);
    const int64_t worthwhile_parts = items_.length / std::max(kMinItemsPerThread, slab_bins_ / 2);
    const bool enough_tasks = sorted || items_.rows * slabs_ >= threads;
    parts_ = enough_tasks ? 1 : std::clamp<int64_t>(worthwhile_parts, 1, threads);
    copied_ = slab_bins_ * kCopies * int64_t{sizeof(Cell)} <= kMaxCopiedBytes &&
              items_.length / parts_ >= 4 * kCopies * slab_bins_;
    // Padded so that no two threads share a cache line.
    part_cells_ = at::round_up<int64_t>((slab_bins_ + kSpareCells) * (copied_ ? kCopies : 1), 32);
  }

  void run() const {
    const int64_t tasks = items_.rows * slabs_;
    if (parts_ > 1) return run_tasks(0, tasks);
    const int64_t grain = at::ceil_div(kMinItemsPerThread, items_.length + slab_bins_);
    at::parallel_for(0, tasks, grain, [&](int64_t begin, int64_t end) { run_tasks(begin, end); });
  }

 private:
  void run_tasks(int64_t begin, int64_t end) const {
    const Scratch<Cell> scratch(parts_ * part_cells_);
    Cell* const cells = scratch.data();
    for (int64_t task = begin; task < end; ++task) {
      const int64_t row = task / slabs_, first = task % slabs_ * slab_bins_;
      const Slab slab{static_cast<uint64_t>(first),
                      static_cast<uint32_t>(std::min(slab_bins_, problem_.bins - first))};
      const int64_t out_index = row * problem_.bins + first;
      if (parts_ == 1) {
        count(row, 0, slab, cells);
        store(cells, 0, slab.bins, out_index);
        continue;
      }
      at::parallel_for(0, parts_, 1, [&](int64_t part, int64_t last) {
        for (; part < last; ++part) count(row, part, slab, cells + part * part_cells_);
      });
      at::parallel_for(0, slab.bins, kMinItemsPerThread,
                       [&](int64_t bin, int64_t last) { store(cells, bin, last, out_index); });
    }
  }

  std::pair<int64_t, int64_t> items_to_read(int64_t row, int64_t part, Slab slab) const {
    if (sorted_) {
      const int64_t id = problem_.first_bin + slab.first;
      return {first_item_from(id, items_, row), first_item_from(id + slab.bins, items_, row)};
    }
    const int64_t share = at::ceil_div(items_.length, parts_);
    return {part * share, std::min((part + 1) * share, items_.length)};
  }

  void count(int64_t row, int64_t part, Slab slab, Cell* cells) const {
    const auto [begin, end] = items_to_read(row, part, slab);
    (copied_ ? count_part<Cell, kCopies> : count_part<Cell, 1>)(problem_, row, begin, end, slab,
                                                                cells);
  }

  void store(Cell* cells, int64_t begin, int64_t end, int64_t out_index) const {
    with_widest_vectors([&](auto) {
      for (int64_t part = 1; part < parts_; ++part) {
        const Cell* const other = cells + part * part_cells_;
        for (int64_t bin = begin; bin < end; ++bin) cells[bin] += other[bin];
      }
      problem_.out.with_store<Cell>([=](auto store) {
        for (int64_t bin = begin; bin < end; ++bin) store(out_index + bin, cells[bin]);
      });
    });
  }

  const CountProblem& problem_;
  const Items& items_;
  int64_t slab_bins_, slabs_, parts_, part_cells_;
  bool sorted_, copied_;
};

void count_in_cells(const CountProblem& problem, bool sorted) {
  if (problem.items.weights.data != nullptr) return PrivateCells<double>(problem, sorted).run();
  if (problem.items.length > UINT32_MAX) return PrivateCells<uint64_t>(problem, sorted).run();
  PrivateCells<uint32_t>(problem, sorted).run();
}

}  // namespace

void count_in_private_cells(const CountProblem& problem) { count_in_cells(problem, false); }

void count_sorted_ids(const CountProblem& problem) { count_in_cells(problem, true); }

}  // namespace trt_ops::cpu
