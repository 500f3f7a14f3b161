// The usual names of activations and comparisons. Graphs hold fewer ops, so that passes have fewer to match.
#pragma once

#include "ir/op_alias.h"

namespace graphmill {

std::span<const OpAlias> op_aliases();

}  // namespace graphmill
