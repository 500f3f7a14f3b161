// An op's attributes from tensors, which is how the C and Python interfaces pass them.
#pragma once

#include "ir/op.h"

namespace graphmill {

// A choice, an element type, a tensor type or a list of symbolic sizes is a string, as the text form spells
// it. Fails on a name that the op lacks, and on a value of the wrong kind.
Attributes attributes_from(const Op& op, const NamedTensors& values);

}  // namespace graphmill
