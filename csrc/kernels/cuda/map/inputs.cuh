// How a thread of the map engine reads consecutive logical elements of a strided view.
#pragma once

#include "kernels/cuda/map/indexing.cuh"
#include "kernels/formula.h"

namespace trt_ops::gpu {

// The cheapest way to read a vector of V elements.
enum class Pattern : int32_t {
  kFill,       // no memory at all
  kAligned,    // one aligned load
  kRepeats,    // each element repeats V times or more: two loads and a select
  kRuns,       // runs of V or more adjacent elements, at any alignment
  kScattered,  // V loads
};

template <class T, int V>
Pattern classify(const View& view, const Dims& dims) {
  if (view.data == nullptr) return Pattern::kFill;
  if (splits_into_groups(dims, V) && is_aligned(view.data, alignof(Pack<T, V>))) {
    return Pattern::kAligned;
  }
  if (dims[0].size >= V && dims[0].stride == 0) return Pattern::kRepeats;
  if (dims[0].size >= V && dims[0].stride == 1) return Pattern::kRuns;
  return Pattern::kScattered;
}

// A vector as it came from memory. Unpacking 16-bit elements waits for the load, so that is a
// step of its own.
template <class T, int V>
class FetchedVector {
  using Bits = Raw<sizeof(T) * V>;

 public:
  FetchedVector() = default;
  __device__ FetchedVector(const T* address) : bits_(*reinterpret_cast<const Bits*>(address)) {}
  __device__ FetchedVector(const Pack<T, V>& pack) : bits_(from_bits<Bits>(pack)) {}

  __device__ Pack<T, V> unpack() const { return from_bits<Pack<T, V>>(bits_); }

 private:
  Bits bits_;
};

// The result, or the first input, x.
template <class T, class Indexing>
struct DeviceView {
  using Element = T;
  using Offset = typename Indexing::Offset;

  T* data;
  Indexing indexer;

  DeviceView(const View& view, const Dims& dims)
      : data(reinterpret_cast<T*>(view.data)), indexer(dims) {}

  __device__ T* address(Index index) const { return data + indexer(index); }

  // For Pattern::kAligned.
  template <int V>
  __device__ FetchedVector<T, V> fetch(Index first) const {
    return {address(first)};
  }

  template <int N>
  __device__ Pack<T, N> read_each(const Index (&index)[N]) const {
    Offset offset[N];
    indexer.locate(index, offset);
    Pack<T, N> pack;
#pragma unroll
    for (int n = 0; n < N; ++n) pack.value[n] = load<1>(data + offset[n]).value[0];
    return pack;
  }

  template <int V>
  __device__ Pack<T, V> read_scattered(Index first) const {
    Index index[V];
#pragma unroll
    for (int v = 0; v < V; ++v) index[v] = first + v;
    return read_each(index);
  }

  // How many elements from `first` on lie in the same innermost run, whose length is `run`.
  __device__ Index left_in_run(Index first, Index run) const {
    return (indexer.terms[0].inside.divide(first) + 1) * run - first;
  }
};

// An input after x, whose pattern is chosen at run time. Every thread takes the same branch.
template <class T, class Indexing>
struct SideInput {
  Pattern pattern;
  Index run;  // the length of the innermost dimension
  T fill;
  DeviceView<T, Indexing> view;

  SideInput(const View& host, const Dims& dims, Pattern pattern)
      : pattern(pattern), run(dims[0].size), fill(fill_value<T>(host)), view(host, dims) {}

  template <int V>
  __device__ FetchedVector<T, V> fetch(Index first) const {
    if (pattern == Pattern::kAligned) return view.template fetch<V>(first);
    if (pattern == Pattern::kRepeats) return read_repeats<V>(first);
    if (pattern == Pattern::kFill) return read_fill<V>();
    return view.template read_scattered<V>(first);
  }

  template <int N>
  __device__ Pack<T, N> read_each(const Index (&index)[N]) const {
    return pattern == Pattern::kFill ? read_fill<N>() : view.read_each(index);
  }

 private:
  template <int V>
  __device__ Pack<T, V> read_repeats(Index first) const {
    const Pack<T, 2> ends = view.template read_each<2>({first, first + V - 1});
    const Index left = view.left_in_run(first, run);
    Pack<T, V> pack;
#pragma unroll
    for (int v = 0; v < V; ++v) pack.value[v] = v < left ? ends.value[0] : ends.value[1];
    return pack;
  }

  template <int V>
  __device__ Pack<T, V> read_fill() const {
    Pack<T, V> pack;
#pragma unroll
    for (int v = 0; v < V; ++v) pack.value[v] = fill;
    return pack;
  }
};

}  // namespace trt_ops::gpu
