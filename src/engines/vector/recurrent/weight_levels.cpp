#include "engines/vector/recurrent/weight_levels.h"

#include <algorithm>

namespace graphmill::vector {
namespace {

std::optional<WeightLevels> levels_with(float step, std::span<const float> weights) {
  float lowest = 0;
  float highest = 0;
  for (const float weight : weights) {
    const float level = std::rint(weight / step);
    lowest = std::min(lowest, level);
    highest = std::max(highest, level);
    if (level * step != weight || highest - lowest > 255) return std::nullopt;
  }
  return WeightLevels{step, static_cast<int32_t>(lowest)};
}

}  // namespace

std::optional<WeightLevels> find_levels(std::span<const float> weights) {
  if (std::ranges::all_of(weights, [](float weight) { return weight == 0; })) return WeightLevels{};
  float smallest = HUGE_VALF;
  for (const float weight : weights) {
    if (weight != 0) smallest = std::min(smallest, std::abs(weight));
  }
  // The smallest weight is one step, or by chance a few. Then the quotient may be off by a rounding.
  for (int steps = 1; steps <= 8; ++steps) {
    const float step = smallest / static_cast<float>(steps);
    if (!std::isnormal(step)) break;
    for (const float candidate : {step, std::nextafter(step, 0.0F), std::nextafter(step, HUGE_VALF)}) {
      if (const std::optional<WeightLevels> levels = levels_with(candidate, weights)) return levels;
    }
  }
  return std::nullopt;
}

}  // namespace graphmill::vector
