#include "engines/vector/matrix/attention_weights.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/vector/matrix/attention_weights.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "engines/vector/loops-inl.h"
#include "engines/vector/matrix/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE {
namespace {

// Scales a row, and replaces the scores that are not visible.
HWY_INLINE void hide_scores(const Scores& scores, int64_t row) {
  const Floats d;
  const hn::Rebind<uint8_t, Floats> bytes;
  const hn::RebindToSigned<Floats> integers;
  float* values = scores.data + row * scores.stride;
  const uint8_t* visible = scores.visible.data + row * scores.visible.row_stride;
  int64_t column = 0;
  for (; scores.visible.varies && column + lanes <= scores.length; column += lanes) {
    const auto hidden =
        hn::Eq(hn::PromoteTo(integers, hn::LoadU(bytes, visible + column)), hn::Zero(integers));
    const Vector scaled = hn::Mul(hn::LoadU(d, values + column), hn::Set(d, scores.scale));
    hn::StoreU(hn::IfThenElse(hn::RebindMask(d, hidden), hn::Set(d, scores.hidden_score), scaled), d,
               values + column);
  }
  for (; column < scores.length; ++column) {
    const bool is_visible = visible[scores.visible.varies ? column : 0] != 0;
    values[column] = is_visible ? values[column] * scores.scale : scores.hidden_score;
  }
}

// Scales and masks a row, and returns its largest value. A NaN may be missed here, but reaches the total.
HWY_INLINE float mask_row(const Scores& scores, int64_t row) {
  const Floats d;
  float* values = scores.data + row * scores.stride;
  const float* mask = scores.mask.data != nullptr ? scores.mask.data + row * scores.mask.row_stride : nullptr;
  const bool hides = scores.visible.data != nullptr;
  if (hides) hide_scores(scores, row);
  const Vector fixed_mask = hn::Set(d, mask != nullptr ? *mask : 0.0F);
  const Vector scale = hn::Set(d, hides ? 1 : scores.scale);
  const Vector lowest = hn::Set(d, -infinity);
  Vector largest = lowest;
  for (int64_t column = 0; column < scores.length; column += lanes) {
    const int64_t count = scores.length - column;
    Vector value = hn::MulAdd(hn::LoadU(d, values + column), scale,
                              scores.mask.varies ? load_up_to(d, mask + column, count) : fixed_mask);
    if (count < lanes) value = hn::IfThenElse(hn::FirstN(d, count), value, lowest);
    hn::StoreU(value, d, values + column);
    largest = hn::Max(largest, value);
  }
  return largest_lane(largest);
}

HWY_INLINE float exponentiate_row(float* values, int64_t length, float largest) {
  const Floats d;
  Vector total = hn::Zero(d);
  for (int64_t column = 0; column < length; column += lanes) {
    const Vector value = lifted_exp(d, hn::Sub(hn::LoadU(d, values + column), hn::Set(d, largest)));
    hn::StoreU(value, d, values + column);
    total = hn::Add(total, value);
  }
  return hn::GetLane(hn::SumOfLanes(d, total));
}

uint32_t divide_rows(float* values, int64_t stride, int64_t columns, std::span<const float> totals) {
  const Floats d;
  uint32_t not_finite = 0;
  for (size_t row = 0; row < totals.size(); ++row, values += stride) {
    const Vector factor = hn::Set(d, 1 / totals[row]);
    Vector zero_if_finite = hn::Zero(d);
    map_floats(values, values, columns, [&](Floats, Vector x) GRAPHMILL_LOOP_BODY {
      zero_if_finite = hn::MulAdd(x, hn::Zero(d), zero_if_finite);
      return hn::Mul(x, factor);
    });
    if (has_nan(zero_if_finite)) not_finite |= uint32_t{1} << row;
  }
  return not_finite;
}

// Each pass goes over a few rows, so that no row waits for its own reduction to finish.
void weigh_scores(const Scores& shared_scores) {
  const Scores scores = shared_scores;
  if (scores.length == 0) return void(std::fill_n(scores.totals, scores.rows, 1.0F));
  constexpr int64_t band = 8;
  for (int64_t first = 0; first < scores.rows; first += band) {
    const int64_t rows = std::min(band, scores.rows - first);
    float* values = scores.data + first * scores.stride;
    float* reduced = scores.totals + first;
    for (int64_t row = 0; row < rows; ++row) reduced[row] = mask_row(scores, first + row);
    for (int64_t row = 0; row < rows; ++row) {
      reduced[row] = exponentiate_row(values + row * scores.stride, scores.length, reduced[row]);
    }
    for (int64_t row = 0; row < rows; ++row) {
      const bool is_zeroed =
          scores.zeroed.data != nullptr && scores.zeroed.data[(first + row) * scores.zeroed.row_stride] != 0;
      if (is_zeroed || (scores.zero_nan && std::isnan(reduced[row]))) {
        std::fill_n(values + row * scores.stride, scores.length, 0.0F);
        reduced[row] = 1;
      }
    }
  }
}

AttentionLeaves attention_leaves() {
  return {weigh_scores, divide_rows};
}

}  // namespace
}  // namespace graphmill::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphmill::vector {

HWY_EXPORT(attention_leaves);

AttentionLeaves best_attention_leaves() {
  return HWY_DYNAMIC_DISPATCH(attention_leaves)();
}

}  // namespace graphmill::vector
#endif
