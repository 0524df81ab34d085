// Fills in the parameters of the map engine's two kernels, and starts them.
#pragma once

#include <ATen/ceil_div.h>

#include <utility>

#include "kernels/cuda/map/kernels.cuh"
#include "kernels/cuda/map/pieces.cuh"

namespace trt_ops::gpu {

template <class F>
using SideIndices = std::make_index_sequence<F::kInputs - 1>;

template <class F, size_t I>
using SideType = typename F::template Input<I + 1>;

template <int V, class OutIndexing, class XView, class SideIndexing, class F, size_t... I>
auto map_params(const F& formula, const Piece<F::kInputs>& piece, Index lookahead,
                std::index_sequence<I...>) {
  using OutView = DeviceView<typename F::Result, OutIndexing>;
  using SideInputs = cuda::std::tuple<SideInput<SideType<F, I>, SideIndexing>...>;
  const auto& [views, count, out_dims, in_dims] = piece;
  return MapParams<F, OutView, XView, SideInputs>{
      formula,
      count,
      lookahead,
      {views.out, out_dims},
      {views.in[0], in_dims[0]},
      {SideInput<SideType<F, I>, SideIndexing>(
          views.in[I + 1], in_dims[I + 1],
          classify<SideType<F, I>, V>(views.in[I + 1], in_dims[I + 1]))...}};
}

template <int V, int Unroll>
Launch map_grid(Index count) {
  const bool has_tail = count % V != 0;
  return Launch::alone(at::ceil_div<Index>(count / V, Unroll * kMapThreads) + has_tail,
                       kMapThreads);
}

template <int V, int Unroll, class OutIndexing, class XView, class F>
void launch_vectors(const F& formula, const Piece<F::kInputs>& piece) {
  constexpr size_t kBytes = F::kInputBytes[0];
  // A prefetch fetches whole lines, of which a strided view may want only a part. With several
  // vectors per thread, most of x is in flight anyway.
  const bool prefetches = Unroll == 1 && Flat::fits(piece.in_dims[0]);
  const Index lookahead =
      prefetches ? tuning::vector_lookahead_bytes(piece.count * kBytes) / kBytes : 0;
  auto params =
      map_params<V, OutIndexing, XView, Shallow>(formula, piece, lookahead, SideIndices<F>{});
  launch<map_vectors<V, Unroll, decltype(params)>>(current_device(),
                                                   map_grid<V, Unroll>(piece.count), params);
}

// In elements, for an x of `count` bytes.
inline Index byte_lookahead(const Dims& dims, Index count) {
  const Span span = span_of(dims);
  const double spanned = span.highest - span.lowest;
  if (spanned < tuning::kByteLookaheadBytes) return 0;
  return tuning::kByteLookaheadBytes / std::clamp<double>(spanned / count, 1, tuning::kSectorBytes);
}

template <int V, int Unroll, class OutIndexing, class InIndexing, class F>
void launch_elements(const F& formula, const Piece<F::kInputs>& piece) {
  using XView = DeviceView<typename F::template Input<0>, InIndexing>;
  const Index lookahead = V == sizeof(uint32_t) ? byte_lookahead(piece.in_dims[0], piece.count) : 0;
  auto params =
      map_params<V, OutIndexing, XView, InIndexing>(formula, piece, lookahead, SideIndices<F>{});
  launch<map_elements<V, Unroll, decltype(params)>>(current_device(),
                                                    map_grid<V, Unroll>(piece.count), params);
}

}  // namespace trt_ops::gpu
