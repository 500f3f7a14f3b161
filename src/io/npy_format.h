// The bytes of one NumPy array, as a .npy file or a member of a .npz file holds them.
#pragma once

#include "base/tensor.h"

namespace graphmill {

// Reads format versions 1 to 3, in either byte order and either axis order. The result owns its elements.
Tensor decode_npy(std::string_view bytes);
// NumPy lacks bfloat16, which is therefore written as float32. Strings are written as bytes, dtype S.
std::string encode_npy(const Tensor& tensor);

}  // namespace graphmill
