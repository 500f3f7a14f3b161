// The order of a float32 sum down columns, which is a Reduce that keeps the innermost axis. All engines use
// it.
//
// Models that take a variance as E[x^2] - E[x]^2 magnify the rounding of these sums until it shows in their
// results. ONNX Runtime adds such terms in groups of four, so doing the same keeps those results, and keeps
// our engines in step with each other.
#pragma once

#include <cstdint>

namespace graphmill {

constexpr std::int64_t column_sum_group = 4;
// Each run of this many terms is summed apart, which keeps the error of a long sum small.
constexpr std::int64_t column_sum_run = 1024;

}  // namespace graphmill
