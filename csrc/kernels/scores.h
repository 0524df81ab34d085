// Class scores, of which confusion_matrix takes the highest as each pixel's prediction.
#pragma once

#include "kernels/count.h"

namespace trt_ops {

// [samples, classes, pixels] in a float of 16 bits or more, with strides in elements.
struct Scores {
  const char* data;
  c10::ScalarType dtype;
  int64_t samples, classes, pixels;  // none is 0, and `classes` fits an int32
  int64_t sample_stride, class_stride, pixel_stride;
};

// PyTorch's rule, for scores met in order: the first NaN wins, and otherwise the first maximum.
template <class T>
C10_HOST_DEVICE bool beats(T score, T best) {
  return !(score <= best) && best == best;
}

struct ArgmaxArgs {
  Scores scores;
  int32_t* predictions;  // contiguous [samples, pixels]
};

// Argmax and unweighted counting in one pass.
struct ScoreCountArgs {
  Scores scores;
  PerItem targets;  // [samples, pixels]
  uint64_t classes, ignored;
  bool per_sample;
  int64_t* matrices;  // contiguous [per_sample ? samples : 1, classes, classes]
};

}  // namespace trt_ops
