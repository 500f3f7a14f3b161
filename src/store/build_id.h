// Tells apart the builds whose passes or kernels differ.
#pragma once

#include <cstdint>

namespace graphmill::store {

// A hash of the compiler's sources, from cmake/build_id.cmake.
extern const std::uint64_t build_id;

}  // namespace graphmill::store
