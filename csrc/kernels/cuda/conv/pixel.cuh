// Reads and writes eight adjacent channels of one pixel, whatever the image's layout.
#pragma once

#include "kernels/conv.h"
#include "kernels/cuda/pack.cuh"

namespace trt_ops::gpu {

inline constexpr int kVectorChannels = 8;

struct PixelAccess {
  Image image;
  bool vectors;

  PixelAccess(const Image& image, int channels)
      : image(image), vectors(image.has_channel_vectors() && channels % kVectorChannels == 0) {}

  // These two take N pixels, of which the i-th lies at `offset(i)` if `present(i)`. Each has
  // `channels` left, which may be fewer than eight.
  template <int N, class Present, class Offset>
  __device__ void read(uint4 (&pixels)[N], int channels, Present present, Offset offset) const {
    const uint16_t* const data = reinterpret_cast<const uint16_t*>(image.data);
    if (vectors) {
      return for_each<N>(
          present, [&](int i) { pixels[i] = *reinterpret_cast<const uint4*>(data + offset(i)); });
    }
    for_each<N>(present, [&](int i) {
      Pack<uint16_t, kVectorChannels> pack;
#pragma unroll
      for (int c = 0; c < kVectorChannels; ++c) {
        pack.value[c] = c < channels ? data[offset(i) + c * image.channel] : 0;
      }
      pixels[i] = from_bits<uint4>(pack);
    });
  }

  template <class T, int Values, class Present, class Offset>
  __device__ void write(const float (&values)[Values], int channels, Present present,
                        Offset offset) const {
    constexpr int N = Values / kVectorChannels;
    T* const data = reinterpret_cast<T*>(image.data);
    if (vectors) {
      return for_each<N>(present, [&](int i) {
        store_rounded<kVectorChannels>(data + offset(i), values + i * kVectorChannels);
      });
    }
    for_each<N>(present, [&](int i) {
#pragma unroll
      for (int c = 0; c < kVectorChannels; ++c) {
        if (c < channels) data[offset(i) + c * image.channel] = values[i * kVectorChannels + c];
      }
    });
  }

 private:
  template <int N, class Present, class Visitor>
  __device__ static void for_each(Present present, Visitor visit) {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (present(i)) visit(i);
    }
  }
};

template <class T>
__device__ float channel_of(uint4 bits, int channel) {
  return from_bits<Pack<T, kVectorChannels>>(bits).value[channel];
}

// Applies the epilogue to the sums of several pixels, eight channels each.
template <class T, int Values>
__device__ void finish_pixels(const Epilogue& epilogue, float (&sums)[Values],
                              const Coefficients<float>* channels, int channel_stride,
                              const uint4 (&residuals)[Values / kVectorChannels]) {
  Coefficients<float> mine[kVectorChannels];
#pragma unroll
  for (int c = 0; c < kVectorChannels; ++c) mine[c] = channels[c * channel_stride];
  epilogue.apply<float>(
      sums, [&](int i) { return mine[i % kVectorChannels]; },
      [&](int i) { return channel_of<T>(residuals[i / kVectorChannels], i % kVectorChannels); });
}

}  // namespace trt_ops::gpu
