// The GPU's map engine: out = formula(x, side inputs...) over strided views.
//
// The first row that fits a piece chooses its kernel. A piece is "aligned" if x and out consist of
// whole, aligned vectors, and "flat" if both are contiguous. tuning.h has the sizes.
//
//    Condition                                         Kernel        Per thread
// 1  a view of high rank or wide span, or a strided    map_elements  4 elements, by Deep indexing
//    out in a piece that is not aligned
// 2  aligned and flat, one input, of middling size     map_vectors   4 vectors
// 3  aligned and flat                                  map_vectors   1 vector
// 4  out is contiguous, and x is sparse or short       map_elements  1 element
// 5  aligned                                           map_vectors   1 vector, by Shallow indexing
// 6  many 1- or 2-byte elements in misaligned runs     map_vectors   1 vector, shifted into place
// 7  out is aligned for stores of 4 bytes or more      map_elements  2 to 8 such stores
// 8  anything else                                     map_elements  4 elements, by Deep indexing
#pragma once

#include "kernels/cuda/map/launchers.cuh"
#include "kernels/cuda/map/runs.cuh"

namespace trt_ops::gpu {

// `sparse` says that most of each sector of x goes unused.
template <class F>
void map(const F& formula, const Piece<F::kInputs>& piece, bool sparse = false) {
  using Out = typename F::Result;
  using X = typename F::template Input<0>;
  // The elements in a vector, and in a 4-byte store.
  constexpr int V = kVectorBytes / std::max(sizeof(Out), sizeof(X));
  constexpr int kPacked = std::max<int>(1, sizeof(uint32_t) / sizeof(Out));

  const auto& [views, count, out_dims, in_dims] = piece;
  const Pattern x_pattern = classify<X, V>(views.in[0], in_dims[0]);
  const bool out_aligned = classify<Out, V>(views.out, out_dims) == Pattern::kAligned;
  const bool aligned = out_aligned && x_pattern == Pattern::kAligned;
  const bool out_flat = Flat::fits(out_dims);  // only a view written in place can fail to be
  const bool flat = out_flat && Flat::fits(in_dims[0]);
  const bool is_short = count <= tuning::kMaxSingleElements && !(aligned && V > 1);

  // Row 1.
  if (!std::all_of(in_dims.begin(), in_dims.end(), Shallow::fits) || (!out_flat && !aligned)) {
    return launch_elements<1, 4, Deep, Deep>(formula, piece);
  }
  // Row 2.
  if constexpr (F::kInputs == 1) {
    if (aligned && flat && tuning::takes_four_vectors(count * sizeof(X))) {
      return launch_vectors<V, 4, Flat, DeviceView<X, Flat>>(formula, piece);
    }
  }
  // Row 3.
  if (aligned && flat) return launch_vectors<V, 1, Flat, DeviceView<X, Flat>>(formula, piece);
  // Row 4.
  if (out_flat && (sparse || is_short)) return launch_elements<1, 1, Flat, Shallow>(formula, piece);
  // Row 5.
  if (aligned) return launch_vectors<V, 1, Shallow, DeviceView<X, Shallow>>(formula, piece);
  // Row 6. Wider elements are read as quickly one by one.
  if constexpr (sizeof(X) < sizeof(uint32_t) && sizeof(X) == sizeof(Out)) {
    if (out_aligned && x_pattern == Pattern::kRuns && count >= tuning::kMinRunsCount) {
      return launch_vectors<V, 1, Flat, RunsView<X>>(formula, piece);
    }
  }
  // Row 7.
  if constexpr (V > 1) {
    if (classify<Out, kPacked>(views.out, out_dims) == Pattern::kAligned) {
      constexpr int kUnroll = tuning::element_unroll(sizeof(Out), F::kInputs);
      return launch_elements<kPacked, kUnroll, Flat, Shallow>(formula, piece);
    }
  }
  // Row 8.
  launch_elements<1, 4, Deep, Deep>(formula, piece);
}

}  // namespace trt_ops::gpu
