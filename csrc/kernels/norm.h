// An epilogue as a pass of its own, and the statistics that InstanceNorm and GroupNorm feed it.
#pragma once

#include "kernels/epilogue.h"

namespace trt_ops {

// An operand seen as [samples, rows, columns], with strides in elements.
struct Sheets {
  char* data = nullptr;
  int64_t sample_stride = 0, row_stride = 0, column_stride = 0;

  template <class T>
  C10_HOST_DEVICE T* at(int64_t sample, int64_t row, int64_t column) const {
    return reinterpret_cast<T*>(data) + sample * sample_stride + row * row_stride +
           column * column_stride;
  }
};

// Columns are whichever of channels and positions lie closer together in the result.
struct NormArgs {
  c10::ScalarType dtype;
  bool interleaved;  // columns are channels, as in channels_last
  int64_t samples, rows, columns;
  Sheets out, x, residual;
  Epilogue epilogue;

  int64_t channels() const { return interleaved ? columns : rows; }

  template <class Predicate>
  bool all_operands(Predicate holds) const {
    return holds(out) && holds(x) && (residual.data == nullptr || holds(residual));
  }

  bool rows_adjoin() const {
    return all_operands([&](const Sheets& s) { return s.row_stride == columns * s.column_stride; });
  }
};

// The mean and biased variance of what `pass` would write, for each group of channels in each
// sample. Both are [samples, groups], in the type that the pass computes in.
struct MomentsArgs {
  NormArgs pass;
  int64_t groups;
  char *mean, *var;
};

}  // namespace trt_ops
