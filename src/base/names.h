// The names of tensors.
#pragma once

#include <string>

#include "base/tensor.h"

namespace graphmill {

// `x` and `x:0` are one name.
bool are_one_name(const std::string& first, const std::string& second);
// Null where there is none. The very name wins over its other spelling.
const Tensor* find_named(const NamedTensors& tensors, const std::string& name);

}  // namespace graphmill
