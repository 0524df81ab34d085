// Reads the elements of a counting operand.
#pragma once

#include "kernels/count.h"

namespace trt_ops::cpu {

inline bool is_dense(const PerItem& operand, c10::ScalarType dtype) {
  return operand.dtype == dtype && operand.stride == 1;
}

template <class T>
const T* address_of(const PerItem& operand, int64_t row, int64_t item) {
  return reinterpret_cast<const T*>(operand.data) + row * operand.row_stride +
         item * operand.stride;
}

template <class T>
void prefetch_elements(const T* first, int64_t count) {
  constexpr int64_t kCacheLineBytes = 64;
  for (int64_t i = 0; i < count; i += kCacheLineBytes / sizeof(T)) __builtin_prefetch(first + i);
}

// Calls `use(i, element)` for `count` elements of a row, from `begin` on.
template <class T, class Use>
void for_each_element(const PerItem& operand, int64_t row, int64_t begin, int64_t count, Use use) {
  const int64_t stride = operand.stride;
  const T* const in = address_of<T>(operand, row, begin);
  if (stride == 1) {
    for (int64_t i = 0; i < count; ++i) use(i, in[i]);
  } else {
    for (int64_t i = 0; i < count; ++i) use(i, in[i * stride]);
  }
}

}  // namespace trt_ops::cpu
