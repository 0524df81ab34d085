// What the map engines of both devices need to know about a pointwise formula.
#pragma once

#include <c10/core/ScalarType.h>
#include <c10/util/Exception.h>

#include <type_traits>

#include "kernels/view.h"

namespace trt_ops {

// The engines hand 16-bit floats to a formula as float, and round its result once.
template <class T>
using Math =
    std::conditional_t<std::is_same_v<T, c10::Half> || std::is_same_v<T, c10::BFloat16>, float, T>;

// A stored bool. Any byte but 0 is true: Pillow's 1-bit images hold 255.
struct Flag {
  uint8_t byte;
  C10_HOST_DEVICE operator uint8_t() const { return byte != 0; }
};

// A formula derives from this to name the types it stores and loads, and is callable as
// Math<Out>(Math<In>...).
template <class Out, class... In>
struct Formula {};

// What a view without data reads as. Only floating operands are ever left out.
template <class T>
T fill_value(const View& view) {
  if constexpr (std::is_floating_point_v<Math<T>>) return static_cast<Math<T>>(view.fill);
  return {};
}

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

// PReLU and LeakyReLU. A select, because max and min differ from it at NaN and -0.
template <class M>
C10_HOST_DEVICE M sloped(M x, M slope) {
  return x > 0 ? x : slope * x;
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
