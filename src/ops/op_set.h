// Every op, for looking one up by name.
#pragma once

#include "ir/op.h"

namespace graphmill {

OpList all_ops();

}  // namespace graphmill
