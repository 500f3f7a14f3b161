// A short view of a tensor's elements.
#pragma once

#include "base/tensor.h"

namespace graphmill {

// The name and type, then all the elements if they are few, or else the first ones and the extremes.
std::string preview(std::string_view name, const TensorView& tensor);

}  // namespace graphmill
