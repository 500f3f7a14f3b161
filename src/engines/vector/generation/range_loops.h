// The innermost loop of Range.
#pragma once

#include <cstddef>
#include <cstdint>

namespace graphmill::vector {

// Writes start, start + step and so on, as integers of four or eight bytes, which wrap.
void count_up(std::uint64_t start, std::uint64_t step, std::size_t element_bytes, void* target,
              std::int64_t count);

}  // namespace graphmill::vector
