// The last step of structuring: builds the nested graphs that an outline describes.
#pragma once

#include "passes/control_flow/structuring/outline.h"

namespace graphmill::structuring {

// Fails if a type rule does.
Graph assemble(const Graph& original, const Contexts& contexts, const Outline& outline);

}  // namespace graphmill::structuring
