// The converters of all families of ops.
#pragma once

#include "import/tensorflow/node_context.h"

namespace graphmill::tensorflow {

const ConverterTable& all_converters();

}  // namespace graphmill::tensorflow
