// What the type rules of elementwise ops share.
#pragma once

#include "ir/op.h"

namespace graphmill {

// The shape that all inputs broadcast to.
TensorType broadcast_type(const TypeContext& context, ElementType element);

}  // namespace graphmill
