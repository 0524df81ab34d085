#include "kernels/cpu/item_blocks.h"

#include "kernels/cpu/vectors.h"

namespace trt_ops::cpu {
namespace {

template <class Use>
void for_each_id(const PerItem& ids, int64_t row, int64_t begin, int64_t count, Use use) {
  visit_id_type(ids.dtype, [&](auto tag) {
    for_each_element<TRT_OPS_TYPE_OF(tag)>(ids, row, begin, count, use);
  });
}

// Stores each id, or `limit` for one outside [0, limit). Works in the narrowest lanes that it can.
void clamp_ids(const PerItem& ids, int64_t row, int64_t begin, int64_t count, uint32_t limit,
               int32_t* __restrict clamped) {
  for_each_id(ids, row, begin, count, [=](int64_t i, auto id) {
    clamped[i] = std::min<std::make_unsigned_t<decltype(id + 0)>>(id, limit);
  });
}

void keys_of_slab(const Items& items, int64_t row, int64_t begin, int64_t count, Slab slab,
                  int32_t* __restrict keys) {
  const auto key = [=](uint64_t bin) { return std::min<uint64_t>(bin - slab.first, slab.bins); };
  if (items.predictions.data != nullptr) {
    const uint32_t classes = items.classes;
    const uint64_t ignored = items.ignored;
    int32_t targets[kBlockItems], predictions[kBlockItems];
    clamp_ids(items.ids, row, begin, count, classes, targets);
    clamp_ids(items.predictions, row, begin, count, classes, predictions);
    for (int64_t i = 0; i < count; ++i) {
      keys[i] =
          key(confusion_bin(uint32_t(targets[i]), uint32_t(predictions[i]), classes, ignored));
    }
  } else if (slab.first == 0) {
    clamp_ids(items.ids, row, begin, count, slab.bins, keys);
  } else {
    for_each_id(items.ids, row, begin, count, [=](int64_t i, auto id) { keys[i] = key(id); });
  }
}

}  // namespace

void convert_to_keys(const CountProblem& problem, int64_t row, int64_t begin, int64_t count,
                     Slab slab, int32_t* __restrict keys) {
  with_widest_vectors([&](auto) {
    const uint32_t short_bins = problem.short_row_bins, left_out = slab.bins;
    const Slab ids{problem.first_bin + slab.first, short_bins > 0 ? short_bins : slab.bins};
    keys_of_slab(problem.items, row, begin, count, ids, keys);
    if (short_bins == 0) return;
    for (int64_t i = 0; i < count; ++i) {
      const uint32_t key = keys[i], in_bundle = key + problem.first_bins[i];
      keys[i] = key < short_bins ? in_bundle : left_out;
    }
  });
}

void convert_weights(const PerItem& weights, int64_t row, int64_t begin, int64_t count,
                     double* __restrict converted) {
  with_best_isa([&](auto) {
    visit_weight_type(weights.dtype, [&](auto tag) {
      for_each_element<TRT_OPS_TYPE_OF(tag)>(weights, row, begin, count,
                                             [=](int64_t i, auto value) { converted[i] = value; });
    });
  });
}

}  // namespace trt_ops::cpu
