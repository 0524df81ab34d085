// From a dtype or an element's size at run time to a C++ type.
#pragma once

#include <ATen/OpMathType.h>
#include <c10/core/ScalarType.h>
#include <c10/util/Exception.h>

namespace trt_ops {

// 16-bit floats are computed as float, and rounded once.
using at::opmath_type;

// A stored bool. Any byte but 0 is true: Pillow's 1-bit images hold 255.
struct BoolByte {
  uint8_t byte;
  C10_HOST_DEVICE operator uint8_t() const { return byte != 0; }
};

template <class T>
struct Type {
  using type = T;
};

#define TRT_OPS_TYPE_OF(tag) typename decltype(tag)::type

template <class Visitor>
void visit_floating(c10::ScalarType dtype, Visitor visit) {
  switch (dtype) {
    case c10::kHalf:
      return visit(Type<c10::Half>{});
    case c10::kBFloat16:
      return visit(Type<c10::BFloat16>{});
    case c10::kFloat:
      return visit(Type<float>{});
    case c10::kDouble:
      return visit(Type<double>{});
    default:
      TORCH_INTERNAL_ASSERT(false, "not a floating dtype: ", dtype);
  }
}

template <class Visitor>
void visit_unsigned(size_t bytes, Visitor visit) {
  switch (bytes) {
    case 1:
      return visit(Type<uint8_t>{});
    case 2:
      return visit(Type<uint16_t>{});
    case 4:
      return visit(Type<uint32_t>{});
    case 8:
      return visit(Type<uint64_t>{});
    default:
      TORCH_INTERNAL_ASSERT(false, "no integer has ", bytes, " bytes");
  }
}

struct Bytes16 {
  uint64_t low, high;
};

// Data movers care about an element's size, not its dtype.
template <class Visitor>
void visit_word(size_t bytes, Visitor visit) {
  if (bytes == sizeof(Bytes16)) return visit(Type<Bytes16>{});
  visit_unsigned(bytes, visit);
}

}  // namespace trt_ops
