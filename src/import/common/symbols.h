// Names for the sizes that a model's inputs leave open.
#pragma once

#include <set>

#include "ir/dim.h"

namespace graphmill {

// A symbol named after the input and the axis. It is not yet among `taken`, and is added to them.
Dim fresh_symbol(const std::string& input, size_t axis, std::set<std::string>& taken);

}  // namespace graphmill
