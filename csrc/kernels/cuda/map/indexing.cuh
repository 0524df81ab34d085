// Three ways from an element's index to its offset in a view. A short kernel's time is the latency
// of the instructions and parameters before its first load, so each view takes the simplest that
// fits.
#pragma once

#include "kernels/cuda/pack.cuh"
#include "kernels/indexer.h"

namespace trt_ops::gpu {

// Always below 2^31: the host splits larger traversals into pieces.
using Index = uint32_t;

// Adjacent elements.
struct Flat {
  using Offset = Index;

  explicit Flat(const Dims&) {}
  static bool fits(const Dims& dims) { return dims.size() == 1 && dims[0].stride == 1; }

  __device__ Index operator()(Index index) const { return index; }

  template <int N>
  __device__ void locate(const Index (&index)[N], Index (&offset)[N]) const {
    for (int n = 0; n < N; ++n) offset[n] = index[n];
  }
};

// Nearly every view fits this.
struct Shallow : Indexer<Index, int32_t, 6> {
  using Indexer::Indexer;

  static bool fits(const Dims& dims) {
    const Span span = span_of(dims);
    return dims.size() <= kMaxRank && span.highest - span.lowest < INT32_MAX - kVectorBytes;
  }
};

// Every view fits this: a collapsed dimension at least doubles the number of indices.
using Deep = Indexer<Index, int64_t, 30>;

}  // namespace trt_ops::gpu
