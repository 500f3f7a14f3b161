// For the ops of TensorFlow that accept less than ours, or treat NaN otherwise.
#pragma once

#include "import/tensorflow/node_context.h"

namespace graphmill::tensorflow {

// The same integers. A negative one is an error when the node runs.
Term non_negative(Term integers);
// x, or an error with the message when the node runs, unless all conditions are true.
Term required(Term x, Term conditions, std::string message);
// The same, unless x has these sizes. For ops of TensorFlow that do not broadcast where ours do.
Term with_shape(Term x, Term sizes, std::string message);
Term shaped_like(Term x, Term like, std::string message);
// x with each NaN replaced by the infinity that loses in a maximum, or else in a minimum.
Term with_nan_losing(Term x, bool in_maximum);

}  // namespace graphmill::tensorflow
