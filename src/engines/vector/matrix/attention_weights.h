// The leaf loops between and after attention's two products, which turn scores into probabilities.
#pragma once

#include <span>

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
// where(zeroed, 0, softmax(where(visible, scale * score, hidden_score) + mask)) in place, times a total for
// each row. That factor keeps the smallest weights from being subnormal, which would slow the next product.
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
  // Where the totals go.
  float* totals = nullptr;
};

struct AttentionLeaves {
  void (*weigh_scores)(const Scores& scores);
  // Divides each of up to 32 rows by its total. Returns a bit for each row that is not finite.
  uint32_t (*divide_rows)(float* values, int64_t stride, int64_t columns, std::span<const float> totals);
};

AttentionLeaves best_attention_leaves();

}  // namespace graphmill::vector
