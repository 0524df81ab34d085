#include "kernels/cpu/item_blocks.h"

#include "kernels/cpu/vectors.h"

namespace trt_ops::cpu {
namespace {

// For the operands that a `Block` does not prefetch.
void prefetch_next_block(const PerItem& operand, int64_t row, int64_t begin, int64_t count) {
  if (operand.stride != 1) return;
  const int64_t bytes = c10::elementSize(operand.dtype);
  prefetch_elements(operand.data + (row * operand.row_stride + begin + kBlockItems) * bytes,
                    count * bytes);
}

template <class Use>
void for_each_id(const PerItem& ids, int64_t row, int64_t begin, int64_t count, Use use) {
  visit_id_type(ids.dtype, [&](auto tag) {
    for_each_element<TRT_OPS_TYPE_OF(tag)>(ids, row, begin, count, use);
  });
}

// Calls `use(i, id)`, with `limit` for an id outside [0, limit), in the narrowest lanes possible.
template <class Use>
void for_each_clamped_id(const PerItem& ids, int64_t row, int64_t begin, int64_t count,
                         uint32_t limit, Use use) {
  for_each_id(ids, row, begin, count, [=](int64_t i, auto id) {
    use(i, static_cast<uint32_t>(std::min<std::make_unsigned_t<decltype(id + 0)>>(id, limit)));
  });
}

// Calls `use(i, key)`.
template <class Use>
void for_each_key(const Items& items, int64_t row, int64_t begin, int64_t count, Slab slab,
                  Use use) {
  const auto key_of = [=](uint64_t bin) -> uint32_t {
    return std::min<uint64_t>(bin - slab.first, slab.bins);
  };
  if (items.predictions.data != nullptr) {
    const uint32_t classes = items.classes;
    const uint64_t ignored = items.ignored;
    prefetch_next_block(items.predictions, row, begin, count);
    uint32_t targets[kBlockItems], predictions[kBlockItems];
    for_each_clamped_id(items.ids, row, begin, count, classes,
                        [&](int64_t i, uint32_t id) { targets[i] = id; });
    for_each_clamped_id(items.predictions, row, begin, count, classes,
                        [&](int64_t i, uint32_t id) { predictions[i] = id; });
    for (int64_t i = 0; i < count; ++i) {
      use(i, key_of(confusion_bin(targets[i], predictions[i], classes, ignored)));
    }
  } else if (slab.first == 0) {
    for_each_clamped_id(items.ids, row, begin, count, slab.bins, use);
  } else {
    for_each_id(items.ids, row, begin, count, [=](int64_t i, auto id) { use(i, key_of(id)); });
  }
}

}  // namespace

void convert_to_keys(const CountProblem& problem, int64_t row, int64_t begin, int64_t count,
                     Slab slab, uint32_t* __restrict keys) {
  const uint64_t first = problem.first_bin + slab.first;
  const uint32_t short_bins = problem.short_row_bins, left_out = slab.bins;
  const uint32_t* const first_bins = problem.first_bins.data();
  with_widest_vectors([&](auto) {
    if (short_bins == 0) {
      return for_each_key(problem.items, row, begin, count, {first, slab.bins},
                          [=](int64_t i, uint32_t key) { keys[i] = key; });
    }
    for_each_key(
        problem.items, row, begin, count, {first, short_bins}, [=](int64_t i, uint32_t key) {
          const uint32_t in_bundle = key + first_bins[i];
          keys[i] =
              key < short_bins ? in_bundle : left_out + static_cast<uint32_t>(i) % kSpareCells;
        });
  });
}

void convert_weights(const PerItem& weights, int64_t row, int64_t begin, int64_t count,
                     double* __restrict converted) {
  prefetch_next_block(weights, row, begin, count);
  with_best_isa([&](auto) {
    visit_weight_type(weights.dtype, [&](auto tag) {
      for_each_element<TRT_OPS_TYPE_OF(tag)>(weights, row, begin, count,
                                             [=](int64_t i, auto value) { converted[i] = value; });
    });
  });
}

}  // namespace trt_ops::cpu
