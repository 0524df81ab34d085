#include "kernels/cuda/count/plan.h"

#include <ATen/ceil_div.h>
#include <c10/util/llvmMathExtras.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/cuda/count/costs.h"

namespace trt_ops::gpu {
namespace {

using namespace costs;
using at::ceil_div;

constexpr int64_t kMaxWindowCells = int64_t{1} << 30;
constexpr int64_t kMaxBlockItems = int64_t{1} << 31;  // so that a 32-bit cell cannot overflow
constexpr int64_t kReservedSharedBytes = 5 * 1024;    // static arrays, spare cells and rounding
constexpr int64_t kSmallBlock = 256;
constexpr int kBanks = 32;

constexpr const char* kNames[] = {"direct", "sparse", "merged", "bytes",
                                  "cached", "hashed", "sorted"};

thread_local std::string forced_name;
thread_local const char* last_name = "";

const char* name_of(const Plan& plan) { return kNames[static_cast<int>(plan.strategy)]; }

// The time of two things that overlap, but not perfectly.
double overlapped(double a, double b) { return std::max(a, b) + std::min(a, b) / 8; }

int64_t power_of_two(int64_t at_least) {
  return c10::llvm::PowerOf2Ceil(std::max<int64_t>(at_least, 1));
}

int64_t max_cells(const Device& device, int cell_bytes) {
  return (device.shared_bytes - kReservedSharedBytes) / cell_bytes;
}

int64_t max_range_bins(const Device& device, int cell_bytes) {
  return std::min<int64_t>(max_cells(device, cell_bytes), UINT16_MAX);
}

class Planner {
 public:
  Planner(const Device& device, const Workload& workload)
      : device_(device),
        w_(workload),
        sms_(device.multiprocessors),
        max_cells_(max_cells(device, w_.cell_bytes)),
        l2_bytes_(kUsableL2 * device.l2_bytes),
        items_(static_cast<double>(w_.rows) * w_.length),
        cells_(static_cast<double>(w_.rows) * w_.bins),
        c_(w_.weighted ? kSums : kCounts),
        read_item_us_(std::max(w_.item_bytes / kSmBytesPerUs,
                               1 / (reads_any() ? c_.any_reads_per_us : c_.reads_per_us))),
        add_item_us_(std::max(read_item_us_, 1 / c_.adds_per_us)) {}

  Plan choose() {
    if (!w_.deterministic) consider_direct();
    if (!w_.cumulative) {
      consider_merged();
      consider_cached();
      if (!w_.weighted) consider_bytes();
      if (!w_.deterministic) consider_sparse(), consider_sorted();
    }
    if (best_.strategy == Strategy::kDirect || best_.strategy == Strategy::kMerged)
      shape_blocks(best_);
    return best_;
  }

 private:
  void consider(const Plan& plan, double us) {
    const double rank = forced_ == name_of(plan) ? -1 : us;
    if (rank >= best_us_) return;
    best_ = plan;
    best_.estimated_us = us;
    best_us_ = rank;
  }

  bool reads_any() const { return w_.reading == Reading::kAny; }

  int64_t window_within(int64_t scratch_bytes) const {
    return w_.totals_are_out ? kMaxWindowCells
                             : std::min(kMaxWindowCells, scratch_bytes / w_.total_bytes);
  }

  // Two half-size blocks on an SM load and count in turns.
  bool shares_an_sm(const Plan& plan) const {
    return !w_.weighted && plan.slab_bins <= kSmallSlabBins;
  }

  int64_t even_slab(int64_t most) const { return ceil_div(w_.bins, ceil_div(w_.bins, most)); }

  double read_us() const { return items_ * w_.item_bytes / kDramBytesPerUs; }
  double write_us() const { return cells_ * w_.out_bytes / kDramBytesPerUs; }

  double share_missing_l2(int cell_bytes) const {
    return std::max(0.0, 1 - l2_bytes_ / (cells_ * cell_bytes));
  }

  // Zeroing the totals and, unless they are the result, converting them.
  double totals_us() const {
    if (w_.totals_are_out) return write_us();
    const double bytes = cells_ * w_.total_bytes;
    return kConvertUs + write_us() +
           2 * bytes / (bytes <= l2_bytes_ ? kL2BytesPerUs : kDramBytesPerUs);
  }

  double shared_memory_us(const Plan& plan) const {
    const double slabs = ceil_div(w_.bins, plan.slab_bins), blocks = w_.rows * slabs * plan.parts;
    // Ids may well crowd into a few slabs.
    const double item_us =
        std::max(read_item_us_, add_item_us_ / std::min(slabs, std::max(1.0, blocks / sms_)));
    const double each = item_us * w_.length / plan.parts + plan.slab_bins / c_.cells_per_us +
                        (slabs > 1 ? c_.block_us : 0);
    const double rereading = slabs * items_ * w_.item_bytes / kRereadBytesPerUs;
    return std::max({read_us(), rereading, std::max(1.0, blocks / sms_) * each}) +
           (reads_any() ? kAnyItemsUs : 0);
  }

  void consider_direct() {
    if (w_.length > kMaxBlockItems) return;
    const int64_t largest = std::min(
        max_cells_, std::max(kSmallSlabBins, kSlabBytesPerItem * w_.length / w_.cell_bytes));
    const int64_t filling = ceil_div(w_.bins, std::max<int64_t>(sms_ / w_.rows, 1));
    const int64_t slab =
        w_.cumulative ? w_.bins : even_slab(std::clamp(filling, kMinSlabBins, largest));
    const Plan plan{Strategy::kDirect, kMaxWindowCells, 1, slab};
    // Blocks too large to share an SM overlap counting and writing only in part.
    const double counting = shared_memory_us(plan), writing = write_us();
    consider(plan, c_.direct_us + (slab > kSmallSlabBins ? std::hypot(counting, writing)
                                                         : overlapped(counting, writing)));
  }

  void consider_sparse() {
    const int64_t slot_bytes = w_.cell_bytes + kOwnerBytes;
    if (w_.length > kMaxThreads * kLoadBatch ||
        slot_bytes << hash_slots_log2(w_.length) > device_.shared_bytes)
      return;
    // A block must write far more than it reads, as long as that leaves no SM idle.
    const int64_t most =
        std::max(kUsualSpanBytes, kSpanBytesPerByteRead * w_.length * w_.item_bytes);
    const int64_t span_bytes =
        std::clamp<double>(cells_ * w_.out_bytes / sms_, kMinSpanBytes, most);
    const int64_t span_cells = span_bytes / w_.out_bytes;
    Plan plan{Strategy::kSparse, kMaxWindowCells, 1,
              at::round_up<int64_t>(even_slab(span_cells), 32)};
    const int64_t rows = std::min(
        {span_cells / w_.bins, kMaxThreads / w_.length, kSmallBlock, power_of_two(w_.rows)});
    plan.teams = c10::llvm::PowerOf2Floor(std::max<int64_t>(rows, 1));
    const int64_t items = plan.teams * w_.length;
    plan.lanes = std::clamp<int64_t>(power_of_two(items <= kMaxThreads ? items : items / 4),
                                     kSmallBlock, kMaxThreads) /
                 plan.teams;
    plan.slots_log2 = std::max(hash_slots_log2(items), 2);
    plan.shared_bytes = slot_bytes << plan.slots_log2;
    const double blocks =
        ceil_div<int64_t>(w_.rows, plan.teams) * ceil_div(w_.bins, plan.slab_bins);
    const double counting = std::ceil(blocks / sms_) * items / c_.sparse_reads_per_us +
                            items_ / std::min<double>(blocks, sms_) / c_.sparse_adds_per_us;
    const double late_stores = span_bytes > 2 * kUsualSpanBytes ? items_ / kLateStoresPerUs : 0;
    consider(plan, c_.sparse_us + overlapped(write_us(), counting) + late_stores);
  }

  void consider_bytes() {
    if (w_.reading != Reading::kPacked || w_.item_bytes < 4 || w_.length > kMaxBlockItems ||
        w_.bins > max_cells(device_, 1))
      return;
    Plan plan{Strategy::kBytes, kMaxWindowCells};
    plan.shared_bytes = at::round_up<int64_t>(w_.bins, 16);
    const double room = w_.scratch_bytes - (w_.totals_are_out ? 0 : cells_ * w_.total_bytes);
    plan.parts = std::min<int64_t>({sms_ / w_.rows, ceil_div<int64_t>(w_.length, kMaxThreads),
                                    kMaxByteTables, int64_t(room / w_.rows / plan.shared_bytes)});
    if (plan.parts <= 0) return;
    const double table_bytes = 1.0 * w_.rows * plan.parts * plan.shared_bytes;
    const double counting = std::max(read_us(), w_.length / plan.parts / kSmByteCountsPerUs);
    consider(plan, kBytesUs + totals_us() + counting + 2 * table_bytes / kL2BytesPerUs);
  }

  void consider_merged() {
    Plan plan{Strategy::kMerged, window_within(w_.scratch_bytes), 1, even_slab(max_cells_)};
    // Each further part shortens the counting and lengthens the flush. Past that, one wave of
    // blocks is best if it fills the GPU evenly, and otherwise several waves of short ones.
    const int64_t slabs = w_.rows * ceil_div(w_.bins, plan.slab_bins);
    const bool is_slow = read_us() > kLongReadUs || w_.reading == Reading::kBytePairs;
    const bool flush_is_minor = plan.slab_bins < kFewBins || is_slow;
    const int64_t resident = shares_an_sm(plan) && flush_is_minor ? 2 * sms_ : sms_;
    const int64_t filling = slabs <= sms_ / 8 ? resident / slabs : ceil_div(4 * sms_, slabs);
    const double balanced = std::sqrt(add_item_us_ * w_.length * kAdjacentAtomicsPerUs / cells_);
    int64_t tiles = ceil_div<int64_t>(w_.length, kSmallBlock * (w_.weighted ? 1 : w_.tile_items));
    if (!w_.weighted && slabs * tiles < sms_ / 3) tiles *= 2;  // half tiles, with SMs to spare
    plan.parts = std::max(std::min({filling, tiles, static_cast<int64_t>(balanced)}),
                          ceil_div(w_.length, kMaxBlockItems));
    const double flushes = std::min(cells_ * plan.parts, 2 * items_);
    consider(plan,
             c_.merged_us + totals_us() + shared_memory_us(plan) + flushes / kAdjacentAtomicsPerUs);
  }

  void consider_cached() {
    Plan plan{Strategy::kCached, window_within(w_.scratch_bytes)};
    const int64_t tiles = ceil_div<int64_t>(w_.length, kCacheThreads);
    plan.parts =
        std::max(std::min(tiles, ceil_div(4 * sms_, w_.rows)), ceil_div(w_.length, kMaxBlockItems));
    const int64_t slot_bytes = w_.cell_bytes + kOwnerBytes;
    plan.slots_log2 = c10::llvm::Log2_64(
        std::clamp<int64_t>(w_.length / plan.parts / 2, kCacheThreads, kCacheBytes / slot_bytes));
    plan.shared_bytes = slot_bytes << plan.slots_log2;
    const double missing_l2 = share_missing_l2(w_.total_bytes);
    const double atomics = items_ * (1 / kScatteredAtomicsPerUs + missing_l2 / c_.in_dram_per_us);
    const double queueing = items_ / (cells_ * kOneBinAtomicsPerUs);
    const double counting =
        std::max(atomics + queueing, kCacheBlockUs * w_.rows * plan.parts / sms_);
    consider(plan, kCachedUs + totals_us() + counting);

    if (!w_.weighted || w_.totals_are_out || w_.deterministic || items_ >= cells_) return;
    const double table_bytes = std::ldexp(kHashSlotBytes, hash_slots_log2(items_));
    if (table_bytes > std::min<double>(w_.scratch_bytes, l2_bytes_)) return;
    const double hashing = items_ / kHashedPerUs + 2 * table_bytes / kDramBytesPerUs;
    plan.strategy = Strategy::kHashed;
    plan.window_cells = kMaxWindowCells;
    const double late_hits = items_ * share_missing_l2(w_.out_bytes);
    consider(plan, kHashedUs + write_us() + hashing + late_hits / kLateHitsPerUs);
  }

  void consider_sorted() {
    const int64_t largest = kMaxRanges * max_range_bins(device_, w_.cell_bytes);
    const int64_t bins = std::min(w_.bins, largest), rows = std::min(w_.rows, largest / bins);
    if (1.0 * rows * (w_.length + 2 * kSortThreads * kSortItems) >= kMaxBlockItems) return;
    const Ranges ranges = plan_ranges(device_, w_, rows, rows * bins);
    const int64_t total_bytes = w_.totals_are_out ? 0 : ranges.shared_cells() * w_.total_bytes;
    if (ranges.sorting_bytes(w_.sorted_bytes) + total_bytes > w_.scratch_bytes) return;

    const double items = 1.0 * ranges.tiles * ranges.tile_items;
    const double moving = items * (w_.item_bytes + 2 * w_.sorted_bytes) / kDramBytesPerUs;
    const double counting = 1.0 * rows * w_.length / c_.sorted_per_us / sms_;
    const double waves = 1.0 * ranges.count / sms_ / ranges.blocks_per_sm;
    const double windows = 1.0 * ceil_div(w_.rows, rows) * ceil_div(w_.bins, bins);
    consider(
        {Strategy::kSorted, largest},
        windows * (c_.sorted_us + overlapped(moving, counting) + waves * c_.range_us) + write_us());
  }

  void shape_blocks(Plan& plan) const {
    const int64_t items = ceil_div(w_.length, plan.parts);
    const int64_t blocks = w_.rows * ceil_div(w_.bins, plan.slab_bins) * plan.parts;
    int64_t lanes = std::max(items / w_.tile_items, plan.slab_bins / 16);
    // Enough lanes that a store fills whole sectors.
    lanes = std::max(lanes, std::min<int64_t>(plan.slab_bins / 2, 8));
    if (blocks <= sms_) {
      // With the GPU to spare, more threads shorten each one's work.
      const int64_t spread = w_.weighted ? kMaxThreads : kSmallBlock;
      lanes = std::max({lanes, plan.slab_bins / 2, std::min(items, spread)});
    } else if (blocks > 4 * sms_ && plan.slab_bins <= kSmallSlabBins) {
      lanes = std::min(lanes, kSmallBlock);
    } else if (shares_an_sm(plan)) {
      lanes = std::min<int64_t>(lanes, kMaxThreads / 2);
    }
    plan.lanes = std::clamp<int64_t>(power_of_two(lanes), w_.cumulative ? 32 : 1, kMaxThreads);

    const int64_t block = blocks <= sms_ ? 32 : kSmallBlock;
    plan.teams = std::max<int64_t>(block / plan.lanes, 1);
    while (plan.teams * (plan.slab_bins + 4) > max_cells_ && plan.teams > 1) {
      plan.teams /= 2;
      plan.lanes *= 2;
    }
    add_copies(plan, blocks, items);
    plan.shared_bytes =
        plan.teams * at::round_up<int64_t>((plan.slab_bins + 1) * plan.copies * w_.cell_bytes, 16);
  }

  void add_copies(Plan& plan, int64_t blocks, int64_t items) const {
    if (w_.cumulative) return;
    // Counts of wider ids wait for DRAM whatever their bank conflicts.
    if (!w_.weighted && w_.item_bytes > 2) return;
    const int64_t room =
        max_cells_ * plan.lanes / (blocks <= sms_ ? plan.lanes * plan.teams : kMaxThreads);
    const int64_t cells =
        std::min(room, w_.weighted ? items * kCopiedSumsPerItem : items / kItemsPerCopiedCount);
    while (plan.copies < std::min(w_.weighted ? kMaxThreads : kBanks, plan.lanes) &&
           (plan.slab_bins + 1) * 2 * plan.copies <= cells) {
      plan.copies *= 2;
    }
  }

  const Device& device_;
  const Workload& w_;
  const std::string_view forced_ = forced_name;
  const int64_t sms_, max_cells_;
  const double l2_bytes_, items_, cells_;
  const Costs& c_;
  const double read_item_us_, add_item_us_;  // for one SM
  Plan best_{};
  double best_us_ = std::numeric_limits<double>::infinity();
};

}  // namespace

Plan plan_count(const Device& device, const Workload& workload) {
  const Plan plan = Planner(device, workload).choose();
  last_name = name_of(plan);
  return plan;
}

std::string force_strategy(std::string name) {
  forced_name = std::move(name);
  return std::exchange(last_name, "");
}

Ranges plan_ranges(const Device& device, const Workload& w, int64_t rows, int64_t cells) {
  const int64_t sms = device.multiprocessors;
  Ranges ranges;
  // Smaller tiles spread few items over more SMs. A misaligned row starts up to 15 items early.
  const int64_t length = w.length + 15, room = device.shared_bytes - kReservedSharedBytes;
  const int64_t largest =
      std::min<int64_t>(kSortThreads * kSortItems, c10::llvm::PowerOf2Floor(room / w.sorted_bytes));
  ranges.tile_items = std::clamp<int64_t>(power_of_two(std::min(length, w.rows * length / sms)),
                                          kMinTileItems, largest);
  ranges.row_tiles = ceil_div<int64_t>(length, ranges.tile_items);
  ranges.tiles = rows * ranges.row_tiles;
  // Whole waves of ranges. If there are several, two blocks on an SM count and store in turns.
  const int64_t whole = max_range_bins(device, w.cell_bytes),
                half = (device.shared_bytes / 2 - kReservedSharedBytes) / w.cell_bytes;
  ranges.blocks_per_sm = cells > sms * whole && cells <= kMaxRanges * half ? 2 : 1;
  const int64_t fewest = ceil_div(cells, ranges.blocks_per_sm == 2 ? half : whole);
  const int64_t wave = sms * ranges.blocks_per_sm;
  ranges.bins = ceil_div(cells, std::min<int64_t>(at::round_up(fewest, wave), kMaxRanges));
  ranges.count = ceil_div<int64_t>(cells, ranges.bins);
  // Evenly spread ids stay under the quota.
  ranges.sampling = ceil_div<uint32_t>(ranges.tiles, kMaxSampledTiles);
  const int64_t sampled = int64_t{ceil_div(ranges.tiles, ranges.sampling)} * ranges.tile_items;
  ranges.quota = std::max<int64_t>(sampled / wave * 5 / 4, kMinShareItems);
  ranges.extra_shares = sampled / ranges.quota;
  return ranges;
}

}  // namespace trt_ops::gpu
