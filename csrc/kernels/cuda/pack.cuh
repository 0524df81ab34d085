#pragma once

#include <cstring>

#include "kernels/dtypes.h"

namespace trt_ops::gpu {

inline constexpr int kVectorBytes = 16;

// N adjacent elements, moved with the widest instructions that their size allows.
template <class T, int N>
struct alignas(sizeof(T) * N < kVectorBytes ? sizeof(T) * N : kVectorBytes) Pack {
  T value[N];
};

// CUDA 12.4 has no cuda::std::bit_cast, and c10's refuses types with default member values.
template <class To, class From>
__device__ To from_bits(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

// Memory is accessed as built-in vectors: the compiler may split a copy of any other struct.
template <size_t Bytes>
using Raw = std::conditional_t<
    Bytes == 1, uint8_t,
    std::conditional_t<
        Bytes == 2, uint16_t,
        std::conditional_t<Bytes == 4, uint32_t,
                           std::conditional_t<Bytes == 8, uint2, Pack<uint4, (Bytes + 15) / 16>>>>>;

template <int N, class T>
__device__ Pack<T, N> load(const T* address) {
  return from_bits<Pack<T, N>>(
      Raw<sizeof(T) * N>(*reinterpret_cast<const Raw<sizeof(T) * N>*>(address)));
}

// Straight from L2. A kernel that reads before `await_previous_kernel` must, since nothing promises
// that its SM's L1 has dropped older copies by then.
template <int N, class T>
__device__ Pack<T, N> load_past_l1(const T* address) {
  using Bits = Raw<sizeof(T) * N>;
  if constexpr (sizeof(Bits) < kVectorBytes) {
    return from_bits<Pack<T, N>>(__ldcg(reinterpret_cast<const Bits*>(address)));
  } else {
    Bits bits;
#pragma unroll
    for (int v = 0; v < sizeof(Bits) / kVectorBytes; ++v)
      bits.value[v] = __ldcg(reinterpret_cast<const uint4*>(address) + v);
    return from_bits<Pack<T, N>>(bits);
  }
}

template <class T, int N>
__device__ void store(T* address, const Pack<T, N>& pack) {
  *reinterpret_cast<Raw<sizeof(pack)>*>(address) = from_bits<Raw<sizeof(pack)>>(pack);
}

// Hides what a vector holds until here. Otherwise the compiler may unpack it as soon as it is
// loaded, and so wait for it.
template <class Bits>
__device__ Bits sealed(const Bits& bits) {
  if constexpr (sizeof(Bits) < sizeof(uint32_t)) {
    return bits;
  } else {
    auto words = from_bits<Pack<uint32_t, sizeof(Bits) / sizeof(uint32_t)>>(bits);
#pragma unroll
    for (uint32_t& word : words.value) asm volatile("" : "+r"(word));
    return from_bits<Bits>(words);
  }
}

template <class T, int N>
__device__ Pack<T, N> rounded(const opmath_type<T>* values) {
  Pack<T, N> pack;
#pragma unroll
  for (int n = 0; n < N; ++n) pack.value[n] = values[n];
  return pack;
}

// Rounds and stores N values with one instruction, which the compiler cannot split.
template <int N, class T>
__device__ void store_rounded(T* address, const opmath_type<T>* values) {
  if constexpr (sizeof(T) * N == kVectorBytes) {
    const auto bits = from_bits<uint4>(rounded<T, N>(values));
    asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(address), "r"(bits.x),
                 "r"(bits.y), "r"(bits.z), "r"(bits.w));
  } else {
    store(address, rounded<T, N>(values));
  }
}

__device__ inline void prefetch_to_l2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

}  // namespace trt_ops::gpu
