// The innermost loops of local response normalisation.
#pragma once

#include "ops/nn/normalisation.h"

namespace graphmill::vector {

// A few columns of a tensor [channels, columns], which lie `stride` apart in x and y.
struct ResponseTile {
  const float* x;
  float* y;
  int64_t channels;
  int64_t columns;
  int64_t stride;
};

// `squares` has room for (channels + size - 1) * columns floats.
void normalise_responses(const LocalResponseNormAttributes& attributes, const ResponseTile& tile,
                         float* squares);

}  // namespace graphmill::vector
