// Recognises constants that hold one value for each channel of the tensor that they are combined with.
#pragma once

#include "ir/graph.h"

namespace graphmill {

// The elements of `operand`, one for each position on `axis` of `tensor`. Unset unless `operand` is a
// constant that varies along no other axis and does not widen `tensor`. Also unset for a huge constant:
// models add one and take it off again in order to round, which works only if the steps keep their order.
// And for a subnormal one, such as the guard of a logarithm, which a product would take for zero.
std::optional<std::vector<double>> channel_constants(const Value& operand, const TensorType& tensor,
                                                     int axis);

}  // namespace graphmill
