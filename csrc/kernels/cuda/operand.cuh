// How a thread of the map engine reads consecutive logical elements of a strided view.
#pragma once

#include "kernels/cuda/pack.cuh"
#include "kernels/indexer.h"

namespace trt_ops::gpu {

// Linear indices are always below 2^31: the host splits larger traversals.
using Index = uint32_t;

// Three ways from an index to an offset. A short kernel's time is the latency of the instructions
// and parameters before its first load, so each view takes the simplest that fits.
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

// The result, or the first input.
template <class T, class Space>
struct Array {
  using Element = T;
  using Offset = typename Space::Offset;

  T* data;
  Space indexer;

  Array(const View& view, const Dims& dims)
      : data(reinterpret_cast<T*>(view.data)), indexer(dims) {}

  __device__ T* address(Index index) const { return data + indexer(index); }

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

// A vector as it came from memory. Unpacking 16-bit elements waits for the load, so that is left
// to `get`.
template <class T, int V>
class Loaded {
  using Bits = Raw<sizeof(T) * V>;

 public:
  template <class Space>
  __device__ Loaded(const Array<T, Space>& array, Index first)
      : bits_(*reinterpret_cast<const Bits*>(array.address(first))) {}

  __device__ Loaded(const Pack<T, V>& pack) : bits_(from_bits<Bits>(pack)) {}

  __device__ Pack<T, V> get() const { return from_bits<Pack<T, V>>(bits_); }

 private:
  Bits bits_;
};

// Any further input, whose pattern is chosen at run time. Every thread takes the same branch.
template <class T, class Space>
struct Operand {
  Pattern pattern;
  Index run;
  T fill;
  Array<T, Space> array;

  Operand(const View& view, const Dims& dims, Pattern pattern)
      : pattern(pattern), run(dims[0].size), fill(fill_value<T>(view)), array(view, dims) {}

  template <int V>
  __device__ Loaded<T, V> read(Index first) const {
    if (pattern == Pattern::kAligned) return {array, first};
    if (pattern == Pattern::kRepeats) return read_repeats<V>(first);
    if (pattern == Pattern::kFill) return read_fill<V>();
    return array.template read_scattered<V>(first);
  }

  template <int N>
  __device__ Pack<T, N> read_each(const Index (&index)[N]) const {
    return pattern == Pattern::kFill ? read_fill<N>() : array.read_each(index);
  }

 private:
  template <int V>
  __device__ Pack<T, V> read_repeats(Index first) const {
    const Pack<T, 2> ends = array.template read_each<2>({first, first + V - 1});
    const Index left = array.left_in_run(first, run);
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
