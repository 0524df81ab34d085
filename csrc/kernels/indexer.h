// Turns a linear index into a strided offset without hardware division.
#pragma once

#include <c10/macros/Macros.h>
#include <c10/util/llvmMathExtras.h>

#include <type_traits>

#include "kernels/view.h"

namespace trt_ops {

// Division by multiplication, exact while the dividend's top bit is clear. ATen's IntDivider falls
// back to hardware division for 64-bit indices.
template <class Index>
class Divider {
  static constexpr int kBits = 8 * sizeof(Index);
  using Product = std::conditional_t<kBits == 32, uint64_t, unsigned __int128>;

 public:
  Divider() = default;

  explicit Divider(Index divisor) : shift_(c10::llvm::Log2_64_Ceil(divisor)) {
    magic_ = ((Product{1} << (kBits - 1 + shift_)) + divisor - 1) / divisor;
  }

  C10_HOST_DEVICE Index divide(Index dividend) const {
#ifdef __CUDA_ARCH__
    if constexpr (kBits == 32) return __umulhi(2 * dividend, magic_) >> shift_;
    return __umul64hi(2 * dividend, magic_) >> shift_;
#else
    return static_cast<Index>((Product{2 * dividend} * magic_) >> kBits) >> shift_;
#endif
  }

 private:
  Index magic_;
  uint32_t shift_;
};

// offset(i) = i * stride[0] + sum over d of (i / elements inside d) * carry[d], where carry[d] is
// the jump made when dimension d advances. No remainder is needed and no quotient waits for
// another. Terms may wrap around; their sum does not.
template <class Index, class SignedOffset, int MaxRank>
struct Indexer {
  static constexpr int kMaxRank = MaxRank;
  using Offset = SignedOffset;
  using Wrapping = std::make_unsigned_t<Offset>;

  struct Term {
    Divider<Index> inside;
    Wrapping carry;
  };

  Wrapping inner_stride;
  int outer_rank;
  Term terms[MaxRank - 1];

  Indexer() = default;

  explicit Indexer(const Dims& dims)
      : inner_stride(dims[0].stride), outer_rank(dims.size() - 1), terms{} {
    int64_t inside = 1;
    for (int d = 0; d < outer_rank; ++d) {
      inside *= dims[d].size;
      terms[d] = {Divider<Index>(inside),
                  static_cast<Wrapping>(dims[d + 1].stride - dims[d].size * dims[d].stride)};
    }
  }

  // Several indices at once, so that they share one loop over the dimensions.
  template <int N>
  C10_HOST_DEVICE void locate(const Index (&index)[N], Offset (&offset)[N]) const {
    for (int n = 0; n < N; ++n) offset[n] = index[n] * inner_stride;
    const auto add = [&](const Term term) {
      for (int n = 0; n < N; ++n) offset[n] += term.inside.divide(index[n]) * term.carry;
    };
    // For a few narrow offsets, adding two terms that may be zero is quicker than a branch.
    constexpr int kAlways = sizeof(offset) <= 8 && sizeof(Offset) == 4 ? 2 : 0;
    for (int d = 0; d < kAlways; ++d) add(terms[d]);
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
    for (int d = kAlways; d < outer_rank; ++d) add(terms[d]);
  }

  C10_HOST_DEVICE Offset operator()(Index index) const {
    Offset offset[1];
    locate<1>({index}, offset);
    return offset[0];
  }
};

}  // namespace trt_ops
