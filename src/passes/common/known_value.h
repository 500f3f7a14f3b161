// Small tensors that the type rules have worked out, as nodes without inputs.
#pragma once

#include "ir/graph.h"

namespace graphmill {

bool is_worked_out(const TensorType& type);
// A Constant or a ShapeValue, for a type that is worked out.
std::pair<const Op*, Attributes> known_value(const TensorType& type);

}  // namespace graphmill
