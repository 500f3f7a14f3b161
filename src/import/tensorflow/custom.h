// A node whose op the user's program supplies.
#pragma once

#include "import/tensorflow/node_context.h"

namespace graphmill::tensorflow {

Outputs convert_custom(NodeContext& node);

}  // namespace graphmill::tensorflow
