// Finds the 8-bit integers that float weights were dequantised from.
#pragma once

#include <cmath>
#include <optional>
#include <span>

#include "base/element_type.h"

namespace graphmill::vector {

// Each weight is exactly (byte + lowest) * step, rounded to float32.
struct WeightLevels {
  float step = 1;
  int32_t lowest = 0;

  std::uint8_t byte_of(float weight) const { return std::lrint(weight / step) - lowest; }
};

std::optional<WeightLevels> find_levels(std::span<const float> weights);

}  // namespace graphmill::vector
