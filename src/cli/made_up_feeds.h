// Feeds for verbs that need inputs of some shape, but not the user's data.
#pragma once

#include "io/numpy.h"
#include "plan/program.h"

namespace graphmill {

// Adds the sizes that the symbols in `type` have where its shape is `shape`.
void bind_symbols(const TensorType& type, const Shape& shape, Bindings& bindings);

// One tensor for each input that is not among the given. A symbolic size is as the bindings or a given tensor
// have it, or else 1. Floats are seeded, in [0, 1). Integers and booleans are 1, which suits a mask, an index
// and a divisor.
NamedTensors make_up_feeds(const Program& program, const NamedTensors& given, Bindings bindings);

}  // namespace graphmill
