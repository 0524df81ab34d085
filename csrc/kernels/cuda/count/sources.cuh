// Picks the quickest source that can read a window's items.
#pragma once

#include "kernels/cuda/count/any_items.cuh"
#include "kernels/cuda/count/packed_items.cuh"
#include "kernels/cuda/count/window.h"

namespace trt_ops::gpu {

template <bool Weighted, class Visitor>
void visit_source(const Window& window, Visitor visit) {
  const Items& items = window.items;
  if (window.reading != Reading::kPacked) return visit(AnyItems<Weighted>(items));
  visit_unsigned(c10::elementSize(items.ids.dtype), [&](auto tag) {
    using Id = TRT_OPS_TYPE_OF(tag);
    if constexpr (!Weighted || sizeof(Id) >= sizeof(float)) visit(PackedItems<Id, Weighted>(items));
  });
}

}  // namespace trt_ops::gpu
