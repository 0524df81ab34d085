// Adds float32 weights straight to the result, and then looks for additions in which the total
// dwarfed the weight. Such a total moves to the side list, with what its addition lost to rounding,
// and its bin starts again from zero. So no total stalls, and every other addition is off by at
// most (kMaxRatio + 1) * 2^-24 of its weight.
#include <cmath>

#include "kernels/cpu/result_rows.h"
#include "kernels/cpu/side_list.h"
#include "kernels/cpu/vectors.h"

namespace trt_ops::cpu {
namespace {

constexpr float kMaxRatio = 1024;
constexpr int kMaskBits = 32;

class Float32Adder {
 public:
  // A list that fills up is emptied early, which costs a total a few more roundings at most.
  explicit Float32Adder(const CountProblem& problem)
      : problem_(problem), list_(2 * kBlockItems + problem.items.length / 16) {}

  void operator()(int64_t row, ResultRow<float> result) {
    with_widest_vectors([&](auto) {
      for_each_block_of_row<float>(problem_, row, [&](auto* keys, auto* weights, int64_t count) {
        if (list_.room() < kBlockItems) list_.empty_into(result.totals);
        alignas(64) float before[kBlockItems];
        add_block(keys, weights, count, result, before);
        rescue_dwarfed(keys, weights, count, result, before);
      });
    });
    list_.empty_into(result.totals);
  }

 private:
  // Records in `before` the total that each weight was added to.
  template <class Key>
  void add_block(const Key* keys, const float* weights, int64_t count, ResultRow<float> result,
                 float* __restrict before) {
    std::fill_n(result.spares, kRunItems, 0);
    const auto add_run = [&](int64_t i) {
      if (result.has_bin(keys[i])) list_.add(keys[i], total_of_run<double>(weights + i));
      std::fill_n(before + i, kRunItems, 0);
    };
    for_each_run_or_item(keys, count, add_run, [=](int64_t i, int lane) {
      float& total = result.total_for(keys[i], lane);
      const float old = total;
      total = old + weights[i];
      before[i] = old;
    });
  }

  template <class Key>
  void rescue_dwarfed(const Key* keys, const float* weights, int64_t count, ResultRow<float> result,
                      const float* before) {
    for (int64_t first = 0; first < count; first += kMaskBits) {
      uint32_t dwarfed = first + kMaskBits <= count
                             ? find_dwarfed(weights + first, before + first, kMaskBits)
                             : find_dwarfed(weights + first, before + first, count - first);
      for (; dwarfed != 0; dwarfed &= dwarfed - 1) {
        const int64_t i = first + __builtin_ctz(dwarfed);
        const float sum = before[i] + weights[i];
        if (!result.has_bin(keys[i]) || !std::isfinite(sum)) continue;
        const float lost = weights[i] - (sum - before[i]);  // exact, since the total is the larger
        list_.add(keys[i], double{std::exchange(result.totals[keys[i]], 0.f)} + lost);
      }
    }
  }

  // A bit for each item. A weight of zero loses nothing.
  static uint32_t find_dwarfed(const float* weights, const float* before, int count) {
    uint32_t bits = 0;
#pragma GCC unroll 1  // or GCC unrolls it instead of vectorising it
    for (int i = 0; i < count; ++i) {
      const bool dwarfed =
          (std::abs(before[i]) > kMaxRatio * std::abs(weights[i])) & (weights[i] != 0);
      bits |= uint32_t{dwarfed} << i;
    }
    return bits;
  }

  const CountProblem& problem_;
  SideList list_;
};

}  // namespace

void sum_in_float32(const CountProblem& problem) {
  for_each_result_row<float>(problem, [&] { return Float32Adder(problem); });
}

}  // namespace trt_ops::cpu
