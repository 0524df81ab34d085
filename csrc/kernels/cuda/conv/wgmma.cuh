// Hopper's warpgroup matrix product, which libcu++ does not wrap.
#pragma once

#include <c10/util/Half.h>

#include <cstdint>

namespace trt_ops::gpu::wgmma {

// A matrix in shared memory: rows of 128 swizzled bytes, in groups of eight that lie `group_bytes`
// apart. The swizzle follows the address, so a matrix may start at any row.
struct Matrix {
  uint32_t start, groups;

  __device__ static Matrix at(uint32_t address, uint32_t group_bytes) {
    constexpr uint32_t kSwizzle128 = 1u << 30;
    return {address >> 4, group_bytes >> 4 | kSwizzle128};
  }

  // By units of 16 bytes.
  __device__ Matrix moved(uint32_t units) const { return {start + units, groups}; }
  __device__ uint64_t descriptor() const { return uint64_t{groups} << 32 | start; }
};

__device__ inline void begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int StillRunning>
__device__ void wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(StillRunning) : "memory");
}

// Keeps the compiler from moving a use of the sums across `begin` or `wait`.
template <int Blocks, int Sums>
__device__ void pin(float (&sums)[Blocks][Sums]) {
#pragma unroll
  for (int i = 0; i < Blocks * Sums; ++i)
    asm volatile("" : "+f"(sums[i / Sums][i % Sums])::"memory");
}

template <int Count>
__device__ void pin(uint32_t (&fragments)[Count][4]) {
#pragma unroll
  for (int i = 0; i < Count * 4; ++i) asm volatile("" : "+r"(fragments[i / 4][i % 4])::"memory");
}

// clang-format off
#define TRT_OPS_SUMS_4(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define TRT_OPS_SUMS_16(i) TRT_OPS_SUMS_4(i), TRT_OPS_SUMS_4(i + 4), TRT_OPS_SUMS_4(i + 8), TRT_OPS_SUMS_4(i + 12)
#define TRT_OPS_NAMES_32 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15"
#define TRT_OPS_NAMES_64 TRT_OPS_NAMES_32 ",%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define TRT_OPS_NAMES_96 TRT_OPS_NAMES_64 ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47"
#define TRT_OPS_NAMES_128 TRT_OPS_NAMES_96 ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define TRT_OPS_NAMES_224 TRT_OPS_NAMES_128 ",%64,%65,%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79" \
  ",%80,%81,%82,%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95"                                          \
  ",%96,%97,%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111"

#define TRT_OPS_PRODUCT(n, type, matrices, ...)                                  \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." type "." type   \
               " {" TRT_OPS_NAMES_##n "}, " matrices ", 1, 1, 1, 0, 0;"          \
               : __VA_ARGS__ : "l"(a.descriptor()), "l"(b.descriptor()))

// Starts d += a x transposed b, for 64 rows of a, n rows of b, and 16 values of each row.
#define TRT_OPS_MULTIPLY(n, ...)                                                       \
  template <class T>                                                                   \
  __device__ void multiply(float (&d)[n / 2], Matrix a, Matrix b) {                    \
    if constexpr (std::is_same_v<T, c10::Half>) TRT_OPS_PRODUCT(n, "f16", __VA_ARGS__); \
    else TRT_OPS_PRODUCT(n, "bf16", __VA_ARGS__);                                      \
  }

TRT_OPS_MULTIPLY(32, "%16, %17", TRT_OPS_SUMS_16(0))
TRT_OPS_MULTIPLY(64, "%32, %33", TRT_OPS_SUMS_16(0), TRT_OPS_SUMS_16(16))
TRT_OPS_MULTIPLY(96, "%48, %49", TRT_OPS_SUMS_16(0), TRT_OPS_SUMS_16(16), TRT_OPS_SUMS_16(32))
TRT_OPS_MULTIPLY(128, "%64, %65", TRT_OPS_SUMS_16(0), TRT_OPS_SUMS_16(16), TRT_OPS_SUMS_16(32), TRT_OPS_SUMS_16(48))

#define TRT_OPS_PRODUCT_OF_REGISTERS(type)                                                          \
  asm volatile("wgmma.mma_async.sync.aligned.m64n224k16.f32." type "." type                         \
               " {" TRT_OPS_NAMES_224 "}, {%112, %113, %114, %115}, %116, 1, 1, 1, 0;"              \
               : TRT_OPS_SUMS_16(0), TRT_OPS_SUMS_16(16), TRT_OPS_SUMS_16(32), TRT_OPS_SUMS_16(48), \
                 TRT_OPS_SUMS_16(64), TRT_OPS_SUMS_16(80), TRT_OPS_SUMS_16(96)                      \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b.descriptor()))

// The same with `a` in registers, which must keep their values until the product has ended.
template <class T>
__device__ void multiply(float (&d)[112], const uint32_t (&a)[4], Matrix b) {
  if constexpr (std::is_same_v<T, c10::Half>) TRT_OPS_PRODUCT_OF_REGISTERS("f16");
  else TRT_OPS_PRODUCT_OF_REGISTERS("bf16");
}
// clang-format on

}  // namespace trt_ops::gpu::wgmma
