// The innermost loop of the magnitude kernel.
#pragma once

#include <cstdint>

namespace graphmill::vector {

// Of `count` pairs of a real and an imaginary part, with the plain kernel's bits.
void magnitudes(const float* pairs, std::int64_t count, float* target);

}  // namespace graphmill::vector
