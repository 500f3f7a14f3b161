// The range of the float types.
#pragma once

#include <limits>

#include "base/element_type.h"

namespace graphmill {

// Of float16, bfloat16, float32 or float64.
constexpr double largest_finite(ElementType type) {
  if (type == ElementType::float16) return 0x1.ffcp15;
  if (type == ElementType::bfloat16) return 0x1.fep127;
  return type == ElementType::float32 ? std::numeric_limits<float>::max()
                                      : std::numeric_limits<double>::max();
}

}  // namespace graphmill
