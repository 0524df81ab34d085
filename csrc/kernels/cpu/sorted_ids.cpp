#include "kernels/cpu/sorted_ids.h"

#include <ATen/Parallel.h>
#include <ATen/ceil_div.h>

#include <atomic>

#include "kernels/cpu/count_problem.h"
#include "kernels/cpu/elements.h"
#include "kernels/cpu/vectors.h"

namespace trt_ops::cpu {
namespace {

// Whether any of up to `count` ids, from `begin` on, is larger than the next in its row.
template <class Id>
bool ids_fall(const Items& items, int64_t row, int64_t begin, int64_t count) {
  const Id* const ids = address_of<Id>(items.ids, row, begin);
  const int64_t pairs = std::min(count, items.length - 1 - begin);
  Id falls = 0;
  with_widest_vectors([&](auto) {
    Id any = 0;
    for (int64_t i = 0; i < pairs; ++i) any |= ids[i] > ids[i + 1];
    falls = any;
  });
  return falls != 0;
}

template <class Id>
bool rows_are_sorted(const Items& items) {
  // Most ids give themselves away before any thread is woken.
  if (ids_fall<Id>(items, 0, 0, kBlockItems)) return false;
  const int64_t pieces = at::ceil_div(items.length, kMinItemsPerThread);
  std::atomic<bool> sorted = true;
  at::parallel_for(0, items.rows * pieces, 1, [&](int64_t piece, int64_t last) {
    for (; piece < last && sorted; ++piece) {
      const int64_t begin = piece % pieces * kMinItemsPerThread;
      if (ids_fall<Id>(items, piece / pieces, begin, kMinItemsPerThread)) sorted = false;
    }
  });
  return sorted;
}

}  // namespace

bool are_sorted(const Items& items) {
  if (items.predictions.data != nullptr) return false;
  if (is_dense(items.ids, c10::kInt)) return rows_are_sorted<int32_t>(items);
  return is_dense(items.ids, c10::kLong) && rows_are_sorted<int64_t>(items);
}

int64_t first_item_from(int64_t id, const Items& items, int64_t row) {
  const auto search = [&](const auto* ids) {
    return std::lower_bound(ids, ids + items.length, id) - ids;
  };
  return items.ids.dtype == c10::kInt ? search(address_of<int32_t>(items.ids, row, 0))
                                      : search(address_of<int64_t>(items.ids, row, 0));
}

}  // namespace trt_ops::cpu
