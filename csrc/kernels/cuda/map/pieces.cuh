// Splits a traversal into pieces that 32-bit indices reach. Nearly every traversal is one piece.
#pragma once

#include "kernels/cuda/map/indexing.cuh"

namespace trt_ops::gpu {

// The work of one launch, with each view collapsed.
template <size_t Inputs>
struct Piece {
  const Traversal<Inputs>& views;
  Index count;
  Dims out_dims;
  std::array<Dims, Inputs> in_dims;

  explicit Piece(const Traversal<Inputs>& views)
      : views(views),
        count(element_count(views.sizes)),
        out_dims(collapse(views.sizes, views.out)) {
    for (size_t i = 0; i < Inputs; ++i) in_dims[i] = collapse(views.sizes, views.in[i]);
  }
};

// Halves the outermost dimension until each piece is small enough. F is the formula.
template <class F, class Visitor>
void for_each_piece(const Traversal<F::kInputs>& whole, const Visitor& visit) {
  constexpr int64_t kLimit = int64_t{1} << 30;
  size_t d = 0;
  while (d < whole.sizes.size() && whole.sizes[d] == 1) ++d;
  if (d == whole.sizes.size()) return visit(Piece(whole));
  const int64_t size = whole.sizes[d];
  if (element_count(whole.sizes) <= kLimit &&
      std::abs(whole.in[0].strides[d]) * (size - 1) <= kLimit) {
    return visit(Piece(whole));
  }
  // A cut at a multiple of the vector's width keeps the second half as aligned as the first.
  const int64_t cut = size >= 2 * kVectorBytes ? size / 2 / kVectorBytes * kVectorBytes : size / 2;
  Traversal<F::kInputs> half = whole;
  half.sizes[d] = cut;
  for_each_piece<F>(half, visit);
  const auto advance = [&](View& view, int64_t bytes) {
    if (view.data != nullptr) view.data += cut * view.strides[d] * bytes;
  };
  half.sizes[d] = size - cut;
  advance(half.out, sizeof(typename F::Result));
  for (size_t i = 0; i < F::kInputs; ++i) advance(half.in[i], F::kInputBytes[i]);
  for_each_piece<F>(half, visit);
}

}  // namespace trt_ops::gpu
