// The bytes of one NumPy array, as a .npy file or a member of a .npz file holds them.
#pragma once

#include <absl/functional/function_ref.h>

#include "base/tensor.h"

namespace graphmill {

// Fills its argument with the next bytes.
using ReadBytes = absl::FunctionRef<void(std::span<char> target)>;

// Reads format versions 1 to 3, in either byte order and either axis order, from `size` bytes or fewer. It
// needs little memory besides the result.
Tensor decode_npy(size_t size, ReadBytes read);
Tensor decode_npy(std::string_view bytes);

struct EncodedArray {
  std::string header;
  // The tensor itself, where NumPy has its type.
  Tensor elements;
};

// NumPy lacks bfloat16, which is therefore written as float32. Strings are written as bytes, dtype S.
EncodedArray encode_npy_parts(const Tensor& tensor);
std::string encode_npy(const Tensor& tensor);

}  // namespace graphmill
