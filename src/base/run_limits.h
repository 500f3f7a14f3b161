// What one run may use.
#pragma once

#include <cstddef>
#include <optional>

namespace graphmill {

struct RunLimits {
  std::optional<size_t> memory_bytes;
  std::optional<double> seconds;
};

}  // namespace graphmill
