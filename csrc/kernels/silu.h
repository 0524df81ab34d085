// x / (1 + exp(-x)), which is NaN at -inf, as PyTorch's is.
#pragma once

#include <c10/macros/Macros.h>

#include <cmath>
#include <cstdint>
#include <cstring>

namespace trt_ops {

inline constexpr float kLog2E = 1.44269504f;

C10_HOST_DEVICE inline double silu(double x) { return x / (1 + std::exp(-x)); }

// Within a few units in the last place, down to e^-86. Unlike libm's, it takes vectors too.
template <class Floats>
Floats exponential(Floats x) {
  constexpr float kLowest = -86, kHighest = 88.73f;  // the latter overflows
  constexpr float kLn2High = 0.693359375f, kLn2Low = -2.12194440e-4f;
  constexpr float kRounder = 3 << 22;  // a sum with it holds an integer in its low bits
  x = x < kLowest ? kLowest : x;
  x = x > kHighest ? kHighest : x;
  const Floats rounded = x * kLog2E + kRounder, power = rounded - kRounder;
  const Floats rest = x - power * kLn2High - power * kLn2Low;
  Floats series = rest * (1.f / 5040) + 1.f / 720;
  for (float term : {1.f / 120, 1.f / 24, 1.f / 6, 0.5f, 1.f, 1.f}) {
    series = series * rest + term;
  }
  typedef uint32_t Bits __attribute__((vector_size(sizeof(Floats))));
  Bits bits;
  std::memcpy(&bits, &rounded, sizeof(bits));
  bits = (bits + 126) << 23;  // half the power of two, since 2^128 has no float
  Floats scale;
  std::memcpy(&scale, &bits, sizeof(bits));
  return 2 * series * scale;
}

C10_HOST_DEVICE inline float silu(float x) {
#ifdef __CUDA_ARCH__
  // The intrinsics would spend as many instructions again on denormals, which cannot matter here.
  float power, reciprocal;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(-kLog2E * x));
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(reciprocal) : "f"(1 + power));
  return x * reciprocal;
#else
  return x / (1 + exponential(-x));
#endif
}

// For the CPU's vectors.
template <class Vector>
Vector silu(Vector x) {
  if constexpr (sizeof(x[0]) == sizeof(float)) {
    return x / (1 + exponential(-x));
  } else {
    for (size_t i = 0; i < sizeof(x) / sizeof(x[0]); ++i) x[i] = silu(x[i]);
    return x;
  }
}

}  // namespace trt_ops
