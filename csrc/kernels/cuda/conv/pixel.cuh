// Eight adjacent channels of one pixel, which the kernels read and write as one vector.
#pragma once

#include "kernels/conv.h"
#include "kernels/cuda/pack.cuh"

namespace trt_ops::gpu {

inline constexpr int kVectorChannels = 8;

// Predicated by hand, since the compiler would branch around each, or split it.
__device__ inline uint4 load_vector_if(bool wanted, const void* address) {
  uint4 bits;
  asm volatile("{.reg .pred p; setp.ne.u32 p, %5, 0; @p ld.global.v4.b32 {%0, %1, %2, %3}, [%4];}"
               : "=r"(bits.x), "=r"(bits.y), "=r"(bits.z), "=r"(bits.w)
               : "l"(address), "r"(uint32_t{wanted}));
  return bits;
}

__device__ inline void store_vector_if(bool wanted, void* address, uint4 bits) {
  asm volatile(
      "{.reg .pred p; setp.ne.u32 p, %5, 0; @p st.global.v4.b32 [%4], {%0, %1, %2, %3};}" ::"r"(
          bits.x),
      "r"(bits.y), "r"(bits.z), "r"(bits.w), "l"(address), "r"(uint32_t{wanted}));
}

template <class T>
__device__ float channel_of(uint4 bits, int channel) {
  return from_bits<Pack<T, kVectorChannels>>(bits).value[channel];
}

}  // namespace trt_ops::gpu
