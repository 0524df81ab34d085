// Copies a strided view into contiguous memory: the engine of slice and diag_part.
#pragma once

#include "kernels/dtypes.h"
#include "kernels/view.h"

namespace trt_ops {

struct GatherArgs {
  char* out;
  const char* in;
  Dims dims;
  size_t word_bytes;
};

// The same copy in the widest words, up to 16 bytes, that alignment allows.
inline GatherArgs widened(GatherArgs args) {
  Dims& dims = args.dims;
  while (args.word_bytes < 16 && dims[0].size % 2 == 0 && splits_into_groups(dims, 2) &&
         is_aligned(args.in, 2 * args.word_bytes)) {
    args.word_bytes *= 2;
    dims[0].size /= 2;
    for (size_t d = 1; d < dims.size(); ++d) dims[d].stride /= 2;
  }
  if (dims[0].size == 1 && dims.size() > 1) dims.erase(dims.begin());
  return args;
}

inline Traversal<1> as_traversal(const GatherArgs& args) {
  Traversal<1> traversal{{}, {args.out}, {View{const_cast<char*>(args.in)}}};
  const size_t rank = args.dims.size();
  traversal.sizes.resize(rank);
  traversal.out.strides.resize(rank);
  traversal.in[0].strides.resize(rank);
  int64_t inside = 1;
  for (size_t d = 0; d < rank; ++d) {
    traversal.sizes[rank - 1 - d] = args.dims[d].size;
    traversal.out.strides[rank - 1 - d] = inside;
    traversal.in[0].strides[rank - 1 - d] = args.dims[d].stride;
    inside *= args.dims[d].size;
  }
  return traversal;
}

}  // namespace trt_ops
