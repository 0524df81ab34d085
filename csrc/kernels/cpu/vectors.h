// Explicit vectors as wide as the CPU has, for code that compilers do not keep in registers.
#pragma once

#include <cstring>

#include "kernels/cpu/isa.h"
#include "kernels/dtypes.h"

namespace trt_ops::cpu {

template <class M, int Bytes>
struct VectorOf {
  typedef M type __attribute__((vector_size(Bytes)));
};

template <class Conversions, int Bytes>
struct Vectors {
  template <class T>
  using Vector = typename VectorOf<opmath_type<T>, Bytes>::type;

  template <class T>
  static constexpr int kWidth = Bytes / sizeof(opmath_type<T>);

  template <class T>
  static Vector<T> load(const T* in, int64_t stride = 1) {
    Vector<T> vector;
    if (stride != 1) {
      opmath_type<T> lanes[kWidth<T>];
      for (int i = 0; i < kWidth<T>; ++i) lanes[i] = in[i * stride];
      std::memcpy(&vector, lanes, Bytes);
    } else if constexpr (std::is_same_v<T, opmath_type<T>>) {
      std::memcpy(&vector, in, Bytes);
    } else {
      Conversions::widen(in, reinterpret_cast<float*>(&vector));
    }
    return vector;
  }

  template <class T>
  static void store(const Vector<T>& vector, T* out, int64_t stride = 1) {
    if (stride != 1) {
      for (int i = 0; i < kWidth<T>; ++i) out[i * stride] = vector[i];
    } else if constexpr (std::is_same_v<T, opmath_type<T>>) {
      std::memcpy(out, &vector, Bytes);
    } else {
      Conversions::narrow(reinterpret_cast<const float*>(&vector), out);
    }
  }
};

#ifdef __x86_64__
#define TRT_OPS_AVX512 gnu::target("avx512f,avx512dq,avx512bw,avx512vl,avx2,fma,f16c")

// As Avx2, for twice the lanes.
struct Avx512 {
  template <class T>
  [[TRT_OPS_AVX512]] static void widen(const T* in, float* out) {
    const __m256i packed = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(in));
    if constexpr (std::is_same_v<T, c10::Half>) {
      _mm512_storeu_ps(out, _mm512_maskz_cvtph_ps(-1, packed));
    } else {
      _mm512_storeu_si512(out,
                          _mm512_maskz_slli_epi32(-1, _mm512_maskz_cvtepu16_epi32(-1, packed), 16));
    }
  }

  template <class T>
  [[TRT_OPS_AVX512]] static void narrow(const float* in, T* out) {
    const __m512 values = _mm512_loadu_ps(in);
    __m256i packed;
    if constexpr (std::is_same_v<T, c10::Half>) {
      packed = _mm512_maskz_cvtps_ph(-1, values, _MM_FROUND_TO_NEAREST_INT);
    } else {
      const auto bits = reinterpret_cast<__v16su>(values);
      const __v16su rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
      packed = _mm512_maskz_cvtepi32_epi16(
          -1, reinterpret_cast<__m512i>(values == values ? rounded : 0x7fc0));
    }
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(out), packed);
  }
};

template <class Body>
[[TRT_OPS_AVX512, gnu::flatten]] void with_avx512(const Body& body) {
  body(Vectors<Avx512, 64>{});
}
#endif

template <class Body>
void with_widest_vectors(const Body& body) {
#ifdef __x86_64__
  static const bool has_avx512 = at::get_cpu_capability() == "AVX512";
  if (has_avx512) return with_avx512(body);
#endif
  with_best_isa([&](auto isa) { body(Vectors<decltype(isa), kLanes * sizeof(float)>{}); });
}

}  // namespace trt_ops::cpu
