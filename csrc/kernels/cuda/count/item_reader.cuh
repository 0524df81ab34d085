// Reads ids, labels or weights whose dtype and strides are known only at run time.
#pragma once

#include "kernels/count.h"

namespace trt_ops::gpu {

// Loads raw bits and interprets them later, so that several readers' loads are in flight together.
class ItemReader {
 public:
  ItemReader() = default;

  explicit ItemReader(const PerItem& values)
      : data_(values.data),
        range_(id_range(values.dtype)),
        past_range_(values.dtype == c10::kBool ? 1 : kNoBin),
        bytes_(c10::elementSize(values.dtype)),
        row_bytes_(values.row_stride * bytes_),
        step_bytes_(values.stride * bytes_) {}

  C10_HOST_DEVICE bool is_present() const { return data_ != nullptr; }

  // Of the `count` items from `begin`, loads number `lane`, `lane + lanes` and so on.
  template <int N>
  __device__ void load(int64_t row, int64_t begin, uint32_t count, uint32_t lane, uint32_t lanes,
                       uint64_t (&bits)[N]) const {
    const char* at = data_ + row * row_bytes_ + (begin + lane) * step_bytes_;
    const auto load_as = [&](auto tag) {
#pragma unroll
      for (int k = 0; k < N; ++k, at += lanes * step_bytes_) {
        const bool present = lane + k * lanes < count;
        bits[k] = present ? __ldcg(reinterpret_cast<const TRT_OPS_TYPE_OF(tag)*>(at)) : 0;
      }
    };
    if (bytes_ == 8) return load_as(Type<uint64_t>{});
    if (bytes_ == 4) return load_as(Type<uint32_t>{});
    if (bytes_ == 2) return load_as(Type<uint16_t>{});
    load_as(Type<uint8_t>{});
  }

  __device__ uint64_t label(uint64_t bits) const { return bits < range_ ? bits : past_range_; }

  __device__ uint64_t label_at(int64_t index) const {
    uint64_t bits[1];
    load(0, index, 1, 0, 1, bits);
    return label(bits[0]);
  }

 private:
  const char* data_ = nullptr;
  uint64_t range_;
  uint64_t past_range_;  // what bits past the range mean: a negative id, or true
  int bytes_;
  int64_t row_bytes_, step_bytes_;
};

}  // namespace trt_ops::gpu
