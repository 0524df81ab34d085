// Rearranges a layer's own filter into slabs: [channel tile][chunk][tap][row][64 input channels].
#pragma once

#include <cuda/std/type_traits>

#include "kernels/cuda/conv/geometry.h"
#include "kernels/cuda/conv/pixel.cuh"
#include "kernels/indexer.h"

namespace trt_ops::gpu {

// A product leaves each thread two adjacent columns in every eight. With the rows of a slab in this
// order, those of four such pairs are eight adjacent channels, which the thread stores as a vector.
__device__ inline uint32_t row_of_channel(uint32_t channel) {
  return channel & ~30u | (channel >> 1 & 3) << 3 | (channel >> 3 & 3) << 1;
}

// A piece is eight input channels of one row. Pieces count taps first, as a filter lies in memory.
class SlabPacker {
 public:
  SlabPacker(const ConvArgs& args, const ConvShape& tiled, int tile_channels)
      : filter_(args.filter),
        reads_vectors_(filter_.has_channel_vectors() && args.shape.inputs % kVectorChannels == 0),
        inputs_(args.shape.inputs),
        outputs_(tiled.outputs),
        tiled_inputs_(tiled.inputs),
        tile_channels_(tile_channels),
        taps_(tiled.y.taps * tiled.x.taps),
        row_taps_(tiled.x.taps),
        vectors_(at::round_up(tiled.inputs, kStepChannels) / kVectorChannels),
        folded_(folded_channels(args.shape)),
        by_taps_(taps_),
        by_row_taps_(row_taps_),
        by_vectors_(vectors_),
        by_folded_(std::max(folded_, 1u)) {}

  C10_HOST_DEVICE uint32_t pieces() const { return tile_channels_ * vectors_ * taps_; }

  // Writes pieces `first`, `first + step` and so on, with the loads of N in flight.
  template <int N>
  __device__ void pack(uint32_t channel_tile, uint32_t first, uint32_t step, char* slabs) const {
    const Image& image = filter_;
    const auto pack_with = [&](auto batch, auto read) {
#pragma unroll 1
      for (; first < pieces(); first += batch * step)
        pack_batch<batch>(channel_tile, first, step, slabs, read);
    };
    const auto gather = [](auto element) {
      Pack<uint16_t, kVectorChannels> pack;
#pragma unroll
      for (uint32_t i = 0; i < kVectorChannels; ++i) pack.value[i] = element(i);
      return from_bits<uint4>(pack);
    };
    constexpr cuda::std::integral_constant<int, N> kSeveral;
    if (folded_ > 0) {
      pack_with(cuda::std::integral_constant<int, 1>{},
                [&](const uint16_t* tap, uint32_t input, int left) {
                  return gather([&](int i) {
                    const uint32_t column = by_folded_.divide(input + i),
                                   channel = input + i - column * folded_;
                    return i < left && channel < inputs_
                               ? tap[column * image.column + channel * image.channel]
                               : 0;
                  });
                });
    } else if (reads_vectors_) {
      pack_with(kSeveral, [&](const uint16_t* tap, uint32_t input, int left) {
        return left > 0 ? *reinterpret_cast<const uint4*>(tap + input) : uint4{};
      });
    } else {
      pack_with(kSeveral, [&](const uint16_t* tap, uint32_t input, int left) {
        const uint16_t* const at = tap + input * image.channel;
        return gather([&](int i) { return i < left ? at[i * image.channel] : 0; });
      });
    }
  }

 private:
  // `read(tap, input, left)` returns a piece, of which `left` values lie within the filter.
  template <int N, class Reader>
  __device__ void pack_batch(uint32_t channel_tile, uint32_t first, uint32_t step, char* slabs,
                             Reader read) const {
    uint4 values[N];
    uint32_t places[N];
#pragma unroll
    for (int n = 0; n < N; ++n) {
      const uint32_t piece = min(first + n * step, pieces() - 1), rest = by_taps_.divide(piece);
      const uint32_t tap = piece - rest * taps_, channel = by_vectors_.divide(rest);
      const uint32_t vector = rest - channel * vectors_, input = vector * kVectorChannels;
      const uint32_t output = channel_tile * tile_channels_ + channel,
                     ky = by_row_taps_.divide(tap);
      const int64_t offset = filter_.offset(output, 0, ky, tap - ky * row_taps_);
      values[n] = read(reinterpret_cast<const uint16_t*>(filter_.data) + offset, input,
                       output < outputs_ ? static_cast<int>(tiled_inputs_ - input) : 0);
      const uint32_t slab = vector / 8 * taps_ + tap, row = row_of_channel(channel);
      places[n] = (slab * tile_channels_ + row) * kRowBytes + (vector ^ row) % 8 * kVectorBytes;
    }
#pragma unroll
    for (int n = 0; n < N; ++n) {
      if (first + n * step < pieces()) *reinterpret_cast<uint4*>(slabs + places[n]) = values[n];
    }
  }

  Image filter_;
  bool reads_vectors_;
  uint32_t inputs_, outputs_, tiled_inputs_, tile_channels_, taps_, row_taps_, vectors_, folded_;
  Divider<uint32_t> by_taps_, by_row_taps_, by_vectors_, by_folded_;
};

}  // namespace trt_ops::gpu
