// The way back from element types to TensorFlow's numbers.
#pragma once

#include "base/element_type.h"

namespace graphmill::tensorflow {

int64_t data_type_of(ElementType element);

}  // namespace graphmill::tensorflow
