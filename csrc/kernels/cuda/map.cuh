// The GPU's map engine: out = formula(x, others...) over strided views.
#pragma once

#include <ATen/ceil_div.h>

#include <utility>

#include "kernels/cuda/map_kernels.cuh"
#include "kernels/cuda/runs.cuh"

namespace trt_ops::gpu {

// Chooses and launches the kernel for a traversal of fewer than 2^31 elements.
template <class F, class Out, class X, class... Others>
class MapLauncher {
  template <class OutSpace, class XArray, class Space>
  using MapOf = Map<F, Array<Out, OutSpace>, XArray, Operand<Others, Space>...>;

  static constexpr size_t kInputs = 1 + sizeof...(Others);
  static constexpr std::index_sequence_for<Others...> kOthers{};
  static constexpr int kWide = kVectorBytes / std::max(sizeof(Out), sizeof(X));
  static constexpr int kNarrow = std::max<int>(1, sizeof(uint32_t) / sizeof(Out));
  static constexpr int kNarrowUnroll = tuning::narrow_unroll(sizeof(Out), kInputs);

 public:
  MapLauncher(const F& formula, const Traversal<kInputs>& traversal)
      : formula_(formula),
        traversal_(traversal),
        count_(element_count(traversal.sizes)),
        out_dims_(collapse(traversal.sizes, traversal.out)) {
    for (size_t i = 0; i < kInputs; ++i) in_dims_[i] = collapse(traversal.sizes, traversal.in[i]);
  }

  const Dims& x_dims() const { return in_dims_[0]; }

  // `sparse` asks for one element a thread, however many there are.
  void run(bool sparse = false) const {
    if (!std::all_of(in_dims_.begin(), in_dims_.end(), Shallow::fits)) return run_deep();
    const Pattern pattern = classify<X, kWide>(traversal_.in[0], x_dims());
    const bool wide = stores_whole<kWide>(), aligned = wide && pattern == Pattern::kAligned;
    // Only a view that is written in place can fail to be flat.
    if (!Flat::fits(out_dims_)) return aligned ? run_aligned<Shallow>() : run_deep();
    if (aligned && Flat::fits(x_dims())) return run_aligned<Flat>();

    const bool few = count_ <= tuning::kMaxSingleElements && !(aligned && kWide > 1);
    if (sparse || few) return run_narrow<1, 1, Flat, Shallow>();
    if (aligned) return run_aligned<Shallow>();
    // Wider elements are read as quickly one by one.
    if constexpr (sizeof(X) < sizeof(uint32_t) && sizeof(X) == sizeof(Out)) {
      if (wide && pattern == Pattern::kRuns && count_ >= tuning::kMinRunsCount) {
        return run_wide<RunVector<X>, Flat, Runs<X>>();
      }
    }
    if constexpr (kWide > 1) {
      if (stores_whole<kNarrow>()) return run_narrow<kNarrow, kNarrowUnroll, Flat, Shallow>();
    }
    run_deep();
  }

 private:
  template <int V>
  bool stores_whole() const {
    return classify<Out, V>(traversal_.out, out_dims_) == Pattern::kAligned;
  }

  template <class Space>
  void run_aligned() const {
    using Vector = Loaded<X, kWide>;
    if constexpr (kInputs == 1 && std::is_same_v<Space, Flat>) {
      if (tuning::takes_four_vectors(count_ * sizeof(X))) {
        using Parameters = MapOf<Flat, Array<X, Flat>, Shallow>;
        return start<map_wide<Vector, kWide, Parameters, 0, 1, 2, 3>, Parameters, kWide, 4>(
            /*lookahead=*/0, kOthers);
      }
    }
    run_wide<Vector, Space, Array<X, Space>>();
  }

  template <class Vector, class OutSpace, class XArray>
  void run_wide() const {
    using Parameters = MapOf<OutSpace, XArray, Shallow>;
    // A prefetch fetches whole lines, of which a strided view may want only a part.
    const int64_t bytes =
        Flat::fits(x_dims()) ? tuning::wide_lookahead_bytes(count_ * sizeof(X)) : 0;
    start<map_wide<Vector, kWide, Parameters, 0>, Parameters, kWide, 1>(bytes / sizeof(X), kOthers);
  }

  template <int V, int Unroll, class OutSpace, class Space>
  void run_narrow() const {
    using Parameters = MapOf<OutSpace, Array<X, Space>, Space>;
    const Index lookahead = V == sizeof(uint32_t) ? byte_lookahead() : 0;
    start<map_narrow<V, Unroll, Parameters>, Parameters, V, Unroll>(lookahead, kOthers);
  }

  void run_deep() const { run_narrow<1, 4, Deep, Deep>(); }

  Index byte_lookahead() const {
    const Span span = span_of(x_dims());
    const double spanned = span.highest - span.lowest;
    if (spanned < tuning::kByteLookaheadBytes) return 0;
    return tuning::kByteLookaheadBytes /
           std::clamp<double>(spanned / count_, 1, tuning::kSectorBytes);
  }

  template <auto Function, class Parameters, int V, int Unroll, size_t... I>
  void start(Index lookahead, std::index_sequence<I...>) const {
    const Index blocks = at::ceil_div<Index>(count_ / V, Unroll * kMapThreads) + (count_ % V != 0);
    const auto& in = traversal_.in;
    launch<Function>(current_device(), Launch::alone(blocks, kMapThreads),
                     Parameters{formula_,
                                count_,
                                lookahead,
                                {traversal_.out, out_dims_},
                                {in[0], x_dims()},
                                {cuda::std::tuple_element_t<I, decltype(Parameters::others)>(
                                    in[I + 1], in_dims_[I + 1],
                                    classify<Others, V>(in[I + 1], in_dims_[I + 1]))...}});
  }

  const F& formula_;
  const Traversal<kInputs>& traversal_;
  Index count_;
  Dims out_dims_;
  std::array<Dims, kInputs> in_dims_;
};

// Halves the outermost dimension until 32-bit arithmetic reaches all of a piece.
template <size_t Inputs, class Visitor>
void for_each_piece(const Traversal<Inputs>& whole, size_t out_bytes,
                    const std::array<size_t, Inputs>& in_bytes, const Visitor& visit) {
  constexpr int64_t kLimit = int64_t{1} << 30;
  size_t d = 0;
  while (d < whole.sizes.size() && whole.sizes[d] == 1) ++d;
  if (d == whole.sizes.size()) return visit(whole);
  const int64_t size = whole.sizes[d];
  if (element_count(whole.sizes) <= kLimit &&
      std::abs(whole.in[0].strides[d]) * (size - 1) <= kLimit) {
    return visit(whole);
  }
  // A cut at a multiple of the vector's width keeps the second half as aligned as the first.
  const int64_t cut = size >= 2 * kVectorBytes ? size / 2 / kVectorBytes * kVectorBytes : size / 2;
  Traversal<Inputs> piece = whole;
  piece.sizes[d] = cut;
  for_each_piece(piece, out_bytes, in_bytes, visit);
  const auto advance = [&](View& view, int64_t bytes) {
    if (view.data != nullptr) view.data += cut * view.strides[d] * bytes;
  };
  piece.sizes[d] = size - cut;
  advance(piece.out, out_bytes);
  for (size_t i = 0; i < Inputs; ++i) advance(piece.in[i], in_bytes[i]);
  for_each_piece(piece, out_bytes, in_bytes, visit);
}

template <class F, class Out, class... In>
void map(const F& formula, Formula<Out, In...>, const Traversal<sizeof...(In)>& traversal) {
  for_each_piece<sizeof...(In)>(traversal, sizeof(Out), {sizeof(In)...}, [&](const auto& piece) {
    MapLauncher<F, Out, In...>(formula, piece).run();
  });
}

template <class Args>
void run_formula(const Args& args) {
  visit_formula(args, [&](auto formula) { map(formula, formula, args.traversal); });
}

}  // namespace trt_ops::gpu
