// Each thread counts one part of the ids. A running sum then turns the counts into the next free
// position of each group for each part, and each thread hands those out to its ids in order.
#include <ATen/Parallel.h>
#include <ATen/ceil_div.h>

#include "kernels/cpu/scratch.h"
#include "kernels/kernels.h"

namespace trt_ops::cpu {
namespace {

constexpr int64_t kMinIdsPerPart = 16384;
constexpr int64_t kCacheLineBytes = 64;

template <class Index>
class CountingSort {
 public:
  explicit CountingSort(const CountingSortArgs& args) : args_(args) {
    // A part has a cell for every group, so it pays only if it has more ids than that.
    const int64_t worthwhile = args.length / std::max(kMinIdsPerPart, 8 * args.size);
    parts_.resize(std::clamp<int64_t>(worthwhile, 1, at::get_num_threads()));
    const int64_t padded_size = args.size + kCacheLineBytes / sizeof(Index);
    if (parts_.size() > 1) scratch_ = Scratch<Index>((parts_.size() - 1) * padded_size);
    for (size_t part = 0; part + 1 < parts_.size(); ++part) {
      parts_[part].groups = scratch_.data() + part * padded_size;
    }
    // Once the last part has placed its ids, each of its cells stands at the end of a group.
    parts_.back().groups = reinterpret_cast<Index*>(args.ends);
    for (Cells& cells : parts_) std::fill_n(cells.groups, args.size, 0);
  }

  void run() {
    for_each_id([](int64_t, Index& count) { ++count; });
    turn_counts_into_positions();
    for_each_id([order = reinterpret_cast<Index*>(args_.order),
                 inverse = reinterpret_cast<Index*>(args_.inverse)](int64_t i, Index& next_free) {
      const Index position = next_free++;
      inverse[i] = position;
      order[position] = i;
    });
  }

 private:
  struct Cells {
    Index* groups = nullptr;
    Index outside = 0;  // for the ids that are not in [0, size)
  };

  // Calls `use(i, cell)` for each id, with the cell of its group in its part.
  template <class Use>
  void for_each_id(Use use) {
    const int64_t share = at::ceil_div<int64_t>(args_.length, parts_.size());
    const auto run_part = [&](int64_t part, const auto* ids) {
      const int64_t end = std::min((part + 1) * share, args_.length), stride = args_.ids.stride;
      const uint64_t size = args_.size;
      Cells cells = parts_[part];
      for (int64_t i = part * share; i < end; ++i) {
        const uint64_t id = ids[i * stride];
        use(i, *(id < size ? cells.groups + id : &cells.outside));
      }
      parts_[part] = cells;
    };
    at::parallel_for(0, parts_.size(), 1, [&](int64_t first, int64_t last) {
      visit_id_type(args_.ids.dtype, [&](auto tag) {
        const auto* const ids = reinterpret_cast<const TRT_OPS_TYPE_OF(tag)*>(args_.ids.data);
        for (int64_t part = first; part < last; ++part) run_part(part, ids);
      });
    });
  }

  void turn_counts_into_positions() {
    Index placed = 0;
    for (int64_t group = 0; group < args_.size; ++group) {
      for (Cells& cells : parts_) placed += std::exchange(cells.groups[group], placed);
    }
    for (Cells& cells : parts_) placed += std::exchange(cells.outside, placed);
  }

  const CountingSortArgs& args_;
  c10::SmallVector<Cells, 4> parts_;
  Scratch<Index> scratch_;
};

}  // namespace

void run(const CountingSortArgs& args) {
  if (args.dtype == c10::kInt) return CountingSort<int32_t>(args).run();
  CountingSort<int64_t>(args).run();
}

}  // namespace trt_ops::cpu
