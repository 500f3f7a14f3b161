#include "engines/vector/reduction/lines.h"

#include <algorithm>

#include "engines/vector/movement/copy_loops.h"

namespace graphmill::vector {

void take_as_columns(const LineGroup& rows, int64_t element_bytes, int64_t result_bytes,
                     absl::FunctionRef<void(const LineGroup&)> body) {
  constexpr int64_t buffer_bytes = 16384;
  alignas(buffer_alignment) std::byte buffer[buffer_bytes];
  const int64_t pitch_bytes = buffer_bytes / rows.length / 64 * 64;
  const int64_t pitch = pitch_bytes / element_bytes;
  for (int64_t first = 0; first < rows.count; first += pitch) {
    const int64_t count = std::min(pitch, rows.count - first);
    copy_block({.source = static_cast<const std::byte*>(rows.source) + (first * rows.length * element_bytes),
                .target = buffer,
                .element_bytes = element_bytes,
                .rows = {rows.length, element_bytes, pitch_bytes},
                .columns = {count, rows.length * element_bytes, element_bytes}});
    body({.source = buffer,
          .target = static_cast<std::byte*>(rows.target) + (first * result_bytes),
          .count = count,
          .length = rows.length,
          .stride = pitch});
  }
}

}  // namespace graphmill::vector
