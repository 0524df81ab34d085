// A BatchNorm before the convolution, applied to each halo where it lies in shared memory. It
// cannot be folded into the filter, since the padding must stay zero.
#pragma once

#include "kernels/cuda/conv/pixel.cuh"
#include "kernels/cuda/conv/warpgroups.cuh"

namespace trt_ops::gpu {

class InputNorm {
 public:
  // By place within a vector first, so that neighbouring threads read different banks.
  using Table = Coefficients<float>[kVectorChannels][kMaxNormalisedInputs / kVectorChannels + 1];

  InputNorm() = default;

  InputNorm(const ConvArgs& args, uint32_t halo_rows, uint32_t halo_columns)
      : norm_(args.input_norm),
        channels_(args.shape.normalises_input ? args.shape.inputs : 0),
        rows_(args.shape.y.in),
        columns_(args.shape.x.in),
        halo_columns_(halo_columns),
        halo_pixels_(halo_rows * halo_columns),
        by_halo_columns_(halo_columns) {}

  __device__ bool is_present() const { return channels_ > 0; }

  // For both computing warpgroups.
  __device__ void tabulate(Table& table) const {
    for (uint32_t channel = threadIdx.x; channel < channels_; channel += kComputingThreads)
      table[channel % kVectorChannels][channel / kVectorChannels] =
          norm_.coefficients<float>(0, channel);
    asm volatile("bar.arrive 6, %0;" ::"n"(kComputingThreads + kAssistants) : "memory");
  }

  // The rest is for the assistants.
  __device__ static void await_table() {
    asm volatile("bar.sync 6, %0;" ::"n"(kComputingThreads + kAssistants) : "memory");
  }

  __device__ static void publish() {
    cuda::ptx::fence_proxy_async(cuda::ptx::space_shared);
    asm volatile("bar.sync 7, %0;" ::"n"(kAssistants) : "memory");
  }

  // `start` is the halo's first pixel. A thread keeps to one vector of channels, in pixels that are
  // 8 apart and so are swizzled alike.
  template <class T>
  __device__ void apply(const Table& table, char* halo, Pixel start, uint32_t first_channel) const {
    constexpr uint32_t kBatch = 3, kStep = kAssistants / 8;
    const uint32_t vector = threadIdx.x % 8, channel = first_channel + vector * kVectorChannels;
    const uint32_t first = threadIdx.x % kAssistants / 8;
    if (channel >= channels_) return;
    Coefficients<float> own[kVectorChannels];
#pragma unroll
    for (int c = 0; c < kVectorChannels; ++c) own[c] = table[c][channel / kVectorChannels];
    uint4* const column = reinterpret_cast<uint4*>(halo) + (vector ^ first);
#pragma unroll 1
    for (uint32_t pixel = first; pixel < halo_pixels_; pixel += kBatch * kStep) {
      uint4 bits[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i)
        bits[i] = column[(pixel + i * kStep < halo_pixels_ ? pixel + i * kStep : pixel) * 8];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        float values[kVectorChannels];
#pragma unroll
        for (int c = 0; c < kVectorChannels; ++c)
          values[c] = (channel_of<T>(bits[i], c) + own[c].offset) * own[c].gain + own[c].shift;
        const uint4 result = from_bits<uint4>(rounded<T, kVectorChannels>(values));
        if (is_in_image(pixel + i * kStep, start)) column[(pixel + i * kStep) * 8] = result;
      }
    }
  }

 private:
  __device__ bool is_in_image(uint32_t pixel, Pixel start) const {
    const uint32_t row = by_halo_columns_.divide(pixel), column = pixel - row * halo_columns_;
    return (pixel < halo_pixels_) & (start.y + row < rows_) & (start.x + column < columns_);
  }

  Epilogue norm_;
  uint32_t channels_, rows_, columns_, halo_columns_, halo_pixels_;
  Divider<uint32_t> by_halo_columns_;
};

}  // namespace trt_ops::gpu
