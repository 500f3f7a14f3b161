// Decides for each loop whether its condition and its body can become separate graphs.
#pragma once

#include "passes/control_flow/structuring/contexts.h"

namespace graphmill::structuring {

// Sets Loop::is_separable, and moves nodes to suit the form. `nodes` is the graph in order.
void choose_loop_forms(Contexts& contexts, const std::vector<Node*>& nodes);

}  // namespace graphmill::structuring
