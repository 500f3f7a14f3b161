// The leaf loop between attention's two products, which turns scores into probabilities.
#pragma once

#include "base/element_type.h"

namespace graphmill::vector {

template <typename T>
struct ScoreMask {
  // Null where there is no mask.
  const T* data = nullptr;
  int64_t row_stride = 0;
  // Otherwise one element serves a whole row.
  bool varies = false;
};

// Rows of scores, each padded to whole vectors, that become
// where(zeroed, 0, softmax(where(visible, scale * score, hidden_score) + mask)) in place.
struct Scores {
  float* data = nullptr;
  int64_t rows = 0;
  int64_t length = 0;
  int64_t stride = 0;
  float scale = 1;
  bool zero_nan = false;
  float hidden_score = 0;
  ScoreMask<float> mask;
  ScoreMask<uint8_t> visible;
  // One element for each row.
  ScoreMask<uint8_t> zeroed;
};

using WeighScores = void (*)(const Scores& scores);

WeighScores best_weigh_scores();

}  // namespace graphmill::vector
