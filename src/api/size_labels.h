// The names under which the interfaces show sizes that are not constants.
#pragma once

#include "ir/tensor_type.h"

namespace graphmill {

// A symbol's own name, or the expression.
inline std::string label_of(const Dim& size) {
  return size.symbol_name().value_or(to_string(size));
}

// The size with that label among the types, or else an unknown one: no other name means anything to the
// graph.
inline Dim size_among(std::span<const TensorType> types, std::string_view label) {
  for (const TensorType& type : types) {
    for (const Dim& size : type.shape.value_or(Dims{})) {
      if (label_of(size) == label) return size;
    }
  }
  return Dim::unknown();
}

}  // namespace graphmill
