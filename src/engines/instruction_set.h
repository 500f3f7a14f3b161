// Which kernels this processor gets.
#pragma once

#include <string>

namespace graphmill {

// Such as "AVX2". It names all that decides the layout of packed weights.
std::string instruction_set();

}  // namespace graphmill
