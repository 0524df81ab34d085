// Reads 16 bytes at any alignment with aligned loads and funnel shifts.
#pragma once

#include "kernels/cuda/map/inputs.cuh"

namespace trt_ops::gpu {

template <class T>
class RunVector;

// An x of Pattern::kRuns.
template <class T>
struct RunsView : DeviceView<T, Shallow> {
  Index run;                // the length of the innermost dimension
  int32_t lowest, highest;  // offsets

  RunsView(const View& view, const Dims& dims)
      : DeviceView<T, Shallow>(view, dims), run(dims[0].size) {
    const Span span = span_of(dims);
    lowest = span.lowest;
    highest = span.highest;
  }

  template <int V>
  __device__ RunVector<T> fetch(Index first) const {
    static_assert(V * sizeof(T) == kVectorBytes);
    return {*this, first};
  }
};

// The two aligned vectors that cover 16 bytes at any address.
class CoveringPair {
 public:
  CoveringPair() = default;

  // Loads nothing and is not `valid` if they reach outside the view's memory.
  template <class T>
  __device__ CoveringPair(const RunsView<T>& runs, int32_t offset) {
    constexpr int kWidth = kVectorBytes / sizeof(T);
    const T* const address = runs.data + offset;
    shift_ = reinterpret_cast<uintptr_t>(address) % kVectorBytes;
    const int lead = shift_ / sizeof(T);
    valid = offset - lead >= runs.lowest && offset - lead <= runs.highest - (2 * kWidth - 1);
    if (valid) words_ = load<8>(reinterpret_cast<const uint32_t*>(address - lead));
  }

  __device__ Pack<uint32_t, 4> bytes() const {
    uint32_t by8[6], by4[5];
    Pack<uint32_t, 4> result;
#pragma unroll
    for (int w = 0; w < 6; ++w) by8[w] = shift_ & 8 ? words_.value[w + 2] : words_.value[w];
#pragma unroll
    for (int w = 0; w < 5; ++w) by4[w] = shift_ & 4 ? by8[w + 1] : by8[w];
#pragma unroll
    for (int w = 0; w < 4; ++w) result.value[w] = __funnelshift_r(by4[w], by4[w + 1], 8 * shift_);
    return result;
  }

  bool valid;

 private:
  uint32_t shift_;
  Pack<uint32_t, 8> words_;
};

// A vector of Pattern::kRuns. Its first loads are issued on construction and awaited by `unpack`.
template <class T>
class RunVector {
  static constexpr int V = kVectorBytes / sizeof(T);

 public:
  RunVector() = default;

  __device__ RunVector(const RunsView<T>& runs, Index first)
      : runs_(&runs), first_(first), head_(runs, runs.indexer(first)) {}

  __device__ Pack<T, V> unpack() const {
    Pack<uint32_t, 4> words = head_.bytes();
    bool valid = head_.valid;
    const Index left = runs_->left_in_run(first_, runs_->run);
    if (left < V) {
      // The vector ends in the next run, which the neighbouring thread has just brought into L1.
      const CoveringPair tail(*runs_, runs_->indexer(first_ + V - 1) - (V - 1));
      const Pack<uint32_t, 4> tail_words = tail.bytes();
      valid &= tail.valid;
#pragma unroll
      for (int w = 0; w < 4; ++w) {
        const int head_bits = max(8 * static_cast<int>(left * sizeof(T)) - 32 * w, 0);
        const uint32_t from_head = __funnelshift_lc(~0u, 0, head_bits);
        words.value[w] = (words.value[w] & from_head) | (tail_words.value[w] & ~from_head);
      }
    }
    if (!valid) {
#pragma unroll
      for (int w = 0; w < 4; ++w) {
        words.value[w] =
            from_bits<uint32_t>(runs_->template read_scattered<V / 4>(first_ + w * (V / 4)));
      }
    }
    return from_bits<Pack<T, V>>(words);
  }

 private:
  const RunsView<T>* runs_;
  Index first_;
  CoveringPair head_;
};

}  // namespace trt_ops::gpu
