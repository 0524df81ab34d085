// Where ids are sorted, the items of a range of bins adjoin, and a binary search finds them.
#pragma once

#include "kernels/count.h"

namespace trt_ops::cpu {

// Whether the items are dense int32 or int64 ids that never fall within a row. It reads them all
// only if they are, or nearly.
bool are_sorted(const Items& items);

// The place of a row's first id that is `id` or more. The items must be sorted.
int64_t first_item_from(int64_t id, const Items& items, int64_t row);

}  // namespace trt_ops::cpu
