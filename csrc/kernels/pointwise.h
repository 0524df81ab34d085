// The formulas that the map engines of both devices are compiled for.
#pragma once

#include <functional>
#include <variant>

#include "kernels/increment.h"
#include "kernels/prelu.h"

namespace trt_ops {

template <class... Args>
using ReferenceToOneOf = std::variant<std::reference_wrapper<const Args>...>;

// Each has a `traversal`, and a `visit_formula` that picks the formula for its dtypes.
using PointwiseArgs = ReferenceToOneOf<IncrementArgs, PreluArgs, FusedPreluArgs>;

// Calls `map(formula, traversal)`.
template <class Map>
void visit_pointwise(PointwiseArgs any, Map map) {
  std::visit(
      [&](auto args) {
        visit_formula(args.get(), [&](auto formula) { map(formula, args.get().traversal); });
      },
      any);
}

}  // namespace trt_ops
