// NumPy's .npy and .npz files. Errors name the file.
#pragma once

#include "base/tensor.h"

namespace graphmill {

Tensor read_npy(const std::string& path);
NamedTensors read_npz(const std::string& path);
void write_npz(const std::string& path, const NamedTensors& tensors);

}  // namespace graphmill
