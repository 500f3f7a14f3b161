// A value that a graph reports beside its outputs, for a person to watch.
#pragma once

#include "base/tensor.h"

namespace graphmill {

enum class SummaryKind : std::uint8_t { none, scalar, histogram, image, text };

struct Summary {
  std::string name;
  SummaryKind kind = SummaryKind::none;
  // The watched value itself. Whoever writes it down makes the buckets or the picture.
  Tensor value;
};

}  // namespace graphmill
