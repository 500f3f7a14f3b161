// The leaf loop between attention's two products, which turns scores into probabilities.
#pragma once

#include "base/element_type.h"

namespace graphmill::vector {

// Rows of scores, each padded to whole vectors, that become softmax(scale * score + mask) in place.
struct Scores {
  float* data = nullptr;
  int64_t rows = 0;
  int64_t length = 0;
  int64_t stride = 0;
  float scale = 1;
  bool zero_nan = false;
  // May be null. A stride of 0 broadcasts; the only other column stride is 1.
  const float* mask = nullptr;
  int64_t mask_row_stride = 0;
  int64_t mask_column_stride = 0;
};

using WeighScores = void (*)(const Scores& scores);

WeighScores best_weigh_scores();

}  // namespace graphmill::vector
