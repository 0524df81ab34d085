// Groups ids by value, keeping the order of equal ones.
#pragma once

#include "kernels/count.h"

namespace trt_ops {

// The results are contiguous, and of `dtype`. Ids outside [0, size) form one more group, the last.
struct CountingSortArgs {
  PerItem ids;  // one row
  int64_t length, size;
  c10::ScalarType dtype;  // int32 or int64
  char* ends;             // [size]: the ids up to and including each value
  char* order;            // [length]: which id stands at each sorted position
  char* inverse;          // [length]: each id's sorted position
};

}  // namespace trt_ops
