// Decodes the tensors that TensorFlow's graphs hold.
#pragma once

#include "base/tensor.h"

namespace graphmill::tensorflow {

namespace schema {
class Tensor;
}

// The result may point into the message.
Tensor decode_tensor(const std::shared_ptr<const schema::Tensor>& message);

}  // namespace graphmill::tensorflow
