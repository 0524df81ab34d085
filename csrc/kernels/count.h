// The problem that bincount, bincount_add_ and confusion_matrix all reduce to.
#pragma once

#include "kernels/dtypes.h"

namespace trt_ops {

// A [rows, length] operand. Absent if it has no data.
struct PerItem {
  const char* data = nullptr;
  c10::ScalarType dtype = c10::kLong;
  int64_t row_stride = 0, stride = 0;
};

// Calls `visit` with the C++ type of an integer or bool dtype.
template <class Visitor>
C10_HOST_DEVICE void visit_id_type(c10::ScalarType dtype, Visitor visit) {
  switch (dtype) {
    case c10::ScalarType::Bool:
      return visit(Type<BoolByte>{});
    case c10::ScalarType::Byte:
      return visit(Type<uint8_t>{});
    case c10::ScalarType::Char:
      return visit(Type<int8_t>{});
    case c10::ScalarType::Short:
      return visit(Type<int16_t>{});
    case c10::ScalarType::UInt16:
      return visit(Type<uint16_t>{});
    case c10::ScalarType::Int:
      return visit(Type<int32_t>{});
    case c10::ScalarType::UInt32:
      return visit(Type<uint32_t>{});
    default:
      return visit(Type<int64_t>{});
  }
}

template <class Visitor>
C10_HOST_DEVICE void visit_weight_type(c10::ScalarType dtype, Visitor visit) {
  switch (dtype) {
    case c10::ScalarType::Float:
      return visit(Type<float>{});
    case c10::ScalarType::Double:
      return visit(Type<double>{});
    case c10::ScalarType::Half:
      return visit(Type<c10::Half>{});
    case c10::ScalarType::BFloat16:
      return visit(Type<c10::BFloat16>{});
    case c10::ScalarType::UInt64:
      return visit(Type<uint64_t>{});
    default:
      return visit_id_type(dtype, visit);
  }
}

// How many ids a dtype can name.
inline uint64_t id_range(c10::ScalarType dtype) {
  if (dtype == c10::kBool) return 2;
  const int bits = 8 * c10::elementSize(dtype);
  return uint64_t{1} << (bits == 64 || c10::isSignedType(dtype) ? bits - 1 : bits);
}

// Labels are sign-extended and compared as unsigned, so a negative one is simply too large.
inline constexpr uint64_t kNoBin = ~uint64_t{0};

C10_HOST_DEVICE inline uint64_t confusion_bin(uint64_t target, uint64_t prediction,
                                              uint64_t classes, uint64_t ignored) {
  const bool counted = target < classes && prediction < classes && target != ignored;
  return counted ? target * classes + prediction : kNoBin;
}

// What is counted: ids, or with `predictions` the cells of a confusion matrix. Either may have
// weights.
struct Items {
  PerItem ids, predictions, weights;
  int64_t rows = 1, length = 0;
  uint64_t classes = 0, ignored = kNoBin;

  void skip_rows(int64_t count) {
    for (PerItem* values : {&ids, &predictions, &weights}) {
      if (values->data == nullptr) continue;
      values->data += count * values->row_stride * c10::elementSize(values->dtype);
    }
  }

  C10_HOST_DEVICE uint64_t pair_bin(uint64_t target, uint64_t prediction) const {
    return confusion_bin(target, prediction, classes, ignored);
  }
};

// Contiguous [rows, bins] memory that receives finished totals.
struct Histogram {
  char* data;
  c10::ScalarType dtype;
  bool binary;
  bool accumulate;

  // Calls `visit` with a function that stores one total, so that loops pick the dtype only once.
  template <class Total, class Visitor>
  C10_HOST_DEVICE void with_store(Visitor visit) const {
    const auto store_as = [&](auto tag) {
      using T = TRT_OPS_TYPE_OF(tag);
      if (!binary && !accumulate) {
        return visit([cells = reinterpret_cast<T*>(data)](int64_t index, Total total) {
          cells[index] = static_cast<T>(total);
        });
      }
      visit([out = *this](int64_t index, Total total) {
        T& cell = reinterpret_cast<T*>(out.data)[index];
        if (out.binary) total = total != 0;
        if constexpr (std::is_integral_v<T>) {
          cell = static_cast<T>(out.accumulate ? static_cast<uint64_t>(cell) + total : total);
        } else {
          cell = static_cast<T>(out.accumulate ? static_cast<double>(cell) + total : total);
        }
      });
    };
    if (dtype == c10::ScalarType::Float) return store_as(Type<float>{});
    if (dtype == c10::ScalarType::Double) return store_as(Type<double>{});
    if constexpr (std::is_integral_v<Total>) {
      if (dtype == c10::ScalarType::Long) return store_as(Type<int64_t>{});
      if (dtype == c10::ScalarType::Int) return store_as(Type<int32_t>{});
      store_as(Type<bool>{});
    } else {
      if (dtype == c10::ScalarType::Half) return store_as(Type<c10::Half>{});
      store_as(Type<c10::BFloat16>{});
    }
  }
};

struct CountArgs {
  Items items;
  int64_t bins;
  Histogram out;
  bool cumulative;  // only where gpu::counts_cumulatively allows it
  bool deterministic;
  int64_t scratch_bytes;  // the most that a kernel may allocate
  int64_t first_bin;      // the id that the result's first bin stands for

  // Integer counts and float64 sums can grow in the result itself.
  bool totals_fit_result() const {
    if (items.weights.data != nullptr) return out.dtype == c10::kDouble;
    return (out.dtype == c10::kLong || out.dtype == c10::kInt) && !out.binary;
  }
};

// Finds the largest id's bits, read as unsigned: a negative id shows as `id_range` or more.
struct LargestIdArgs {
  Items items;
};

}  // namespace trt_ops
