// What the converters of variables and of optimisers share.
#pragma once

#include "import/tensorflow/builder.h"

namespace graphmill::tensorflow {

// The variable that an input stands for.
const Token& token_of(const NodeContext& node, int index);
// The outputs of an op that has changed the variable of input 0. A reference is given again.
Outputs updated(const NodeContext& node, Value* done);

}  // namespace graphmill::tensorflow
