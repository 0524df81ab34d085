// Adds float32 weights straight to the result, and then looks for additions in which the total
// dwarfed the weight. Such a total moves to the side list, with what its addition lost to rounding,
// and its bin starts again from zero. So no total stalls, and every other addition is off by at
// most (max_ratio + 1) * 2^-24 of its weight.
#include <cmath>

#include "kernels/cpu/result_rows.h"
#include "kernels/cpu/side_list.h"
#include "kernels/cpu/vectors.h"

namespace trt_ops::cpu {
namespace {

// A lower ratio is more accurate, and restarts more often. A result that outgrows the caches is
// slow enough to hide that.
float max_ratio_for(int64_t bins) { return bins > 1 << 22 ? 64 : 1024; }

constexpr int kMaskBits = 32;

// A bit for each of up to `kMaskBits` additions. A weight of zero loses nothing.
uint32_t mask_of_dwarfed(const float* weights, const float* before, int count, float max_ratio) {
  uint32_t mask = 0;
#pragma GCC unroll 1  // or GCC unrolls it instead of vectorising it
  for (int i = 0; i < count; ++i) {
    const bool dwarfed =
        (std::abs(before[i]) > max_ratio * std::abs(weights[i])) & (weights[i] != 0);
    mask |= uint32_t{dwarfed} << i;
  }
  return mask;
}

template <class Use>
void for_each_bit(uint32_t bits, Use use) {
  for (; bits != 0; bits &= bits - 1) use(__builtin_ctz(bits));
}

// Calls `use(i)` for each addition of a block in which the total dwarfed the weight.
template <class Use>
void for_each_dwarfed(const float* weights, const float* before, int count, float max_ratio,
                      Use use) {
  // All masks are made first, since a branch on each would often be mispredicted.
  uint32_t masks[kBlockItems / kMaskBits], nonzero_masks = 0;
  const auto make_mask = [&](int mask, int items) {
    masks[mask] =
        mask_of_dwarfed(weights + mask * kMaskBits, before + mask * kMaskBits, items, max_ratio);
    nonzero_masks |= uint32_t{masks[mask] != 0} << mask;
  };
  const int whole_masks = count / kMaskBits, rest = count % kMaskBits;
  for (int mask = 0; mask < whole_masks; ++mask) make_mask(mask, kMaskBits);
  if (rest > 0) make_mask(whole_masks, rest);
  for_each_bit(nonzero_masks, [&](int mask) {
    for_each_bit(masks[mask], [&](int bit) { use(mask * kMaskBits + bit); });
  });
}

class Float32Adder {
 public:
  // A list that fills up is emptied early, which costs a total a few more roundings at most.
  explicit Float32Adder(const CountProblem& problem)
      : problem_(problem),
        max_ratio_(
            max_ratio_for(problem.short_row_bins > 0 ? problem.short_row_bins : problem.bins)),
        list_(2 * kBlockItems + problem.items.length / 16) {}

  void operator()(int64_t row, ResultRow<float> result) {
    with_widest_vectors([&](auto) {
      for_each_block_of_row<float>(problem_, row, [&](auto block) {
        if (list_.room() < kBlockItems) list_.empty_into(result.totals);
        alignas(64) float before[kBlockItems];
        add_recording(block, result, before);
        for_each_dwarfed(block.weights, before, block.count, max_ratio_, [&](int i) {
          if (result.has_bin(block.keys[i]))
            restart(block.keys[i], before[i], block.weights[i], result.totals);
        });
      });
    });
    list_.empty_into(result.totals);
  }

 private:
  // Records in `before` the total that each weight was added to.
  template <class Block>
  void add_recording(const Block block, ResultRow<float> result, float* __restrict before) {
    std::fill_n(result.spares, kGroupItems, 0);
    const auto add_run = [&](int64_t first) {
      const auto key = block.keys[first];
      if (result.has_bin(key)) list_.add(key, total_of_group<double>(block, first));
      std::fill_n(before + first, kGroupItems, 0);
    };
    const auto total_for = [=](int64_t i, int lane) -> float& {
      return result.total_for(block.keys[i], lane);
    };
    for_each_group(block, result.bins, total_for, add_run, [=](int64_t first, int items) {
      const auto add = [=](int lane) {
        float& total = total_for(first + lane, lane);
        return std::exchange(total, total + block.weights[first + lane]);
      };
      int lane = 0;
      // Stores limit this loop, so four records share one.
#pragma GCC unroll 4
      for (; lane + 4 <= items; lane += 4) {
        const VectorOf<float, 16>::type four{add(lane), add(lane + 1), add(lane + 2),
                                             add(lane + 3)};
        std::memcpy(before + first + lane, &four, sizeof(four));
      }
      for (; lane < items; ++lane) before[first + lane] = add(lane);
    });
  }

  // Moves a bin's total to the list, with what was lost when `weight` was added to `before`.
  void restart(uint32_t bin, float before, float weight, float* totals) {
    const float sum = before + weight;
    if (!std::isfinite(sum)) return;
    const float lost = weight - (sum - before);  // exact, since `before` is the larger
    list_.add(bin, double{std::exchange(totals[bin], 0.f)} + lost);
  }

  const CountProblem& problem_;
  float max_ratio_;
  SideList list_;
};

}  // namespace

void sum_in_float32(const CountProblem& problem) {
  for_each_result_row<float>(problem, [&] { return Float32Adder(problem); });
}

}  // namespace trt_ops::cpu
