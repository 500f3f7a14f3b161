// The innermost loops of resizing.
#pragma once

#include <cstdint>

namespace graphmill::vector {

struct WeightedRun {
  const float* source;
  float weight;
};

// target[i] is the weighted sum of each run's source[i].
void blend_runs(const WeightedRun* runs, int run_count, float* target, std::int64_t count);

// A weight of +0 still passes NaN on.
constexpr float no_tap = -0.0F;

// target[i] is the sum over the taps of weights[tap][i] * source[offsets[tap][i]], without the weights that
// are no_tap. With no weights, it is a copy of the one tap. Both tables are readable for 16 entries past
// their end.
void blend_gathered(const float* source, const std::int32_t* offsets, const float* weights, int taps,
                    float* target, std::int64_t count);

}  // namespace graphmill::vector
