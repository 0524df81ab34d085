// What the map engines of both devices need to know about a pointwise formula.
#pragma once

#include <array>
#include <tuple>
#include <type_traits>

#include "kernels/dtypes.h"
#include "kernels/view.h"

namespace trt_ops {

// A formula derives from this to name the types that it stores and loads. Its call operator takes
// and returns the `opmath_type` of each.
template <class Stored, class... Loaded>
struct Formula {
  static constexpr size_t kInputs = sizeof...(Loaded);
  static constexpr std::array<size_t, kInputs> kInputBytes{sizeof(Loaded)...};
  using Result = Stored;
  template <size_t I>
  using Input = std::tuple_element_t<I, std::tuple<Loaded...>>;
};

// What a view without data reads as. Only floating operands are ever left out.
template <class T>
T fill_value(const View& view) {
  if constexpr (std::is_floating_point_v<opmath_type<T>>)
    return static_cast<opmath_type<T>>(view.fill);
  return {};
}

}  // namespace trt_ops
