#include "engines/vector/normalisation_loops.h"

#include <cmath>
#include <numeric>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/vector/normalisation_loops.cpp"
#include <hwy/foreach_target.h>

#include "engines/vector/loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE {
namespace {

using Counts = hn::Vec<hn::RebindToSigned<Floats>>;

// A log-softmax counts its largest elements and sums the powers of the others, which their 1 would round
// away.
HWY_INLINE Vector set_peaks_aside(Vector shifted, Vector power, int64_t width, Counts& peaks) {
  const Floats d;
  const hn::RebindToSigned<Floats> integers;
  const auto is_peak = hn::And(hn::Eq(shifted, hn::Zero(d)), hn::FirstN(d, width));
  peaks = hn::Sub(peaks, hn::VecFromMask(integers, hn::RebindMask(integers, is_peak)));
  return hn::IfThenZeroElse(is_peak, power);
}

// log(peaks + others / exp_lift), also where that is close to 0.
HWY_INLINE Vector log_of_sum(Counts peaks, Vector others) {
  const Floats d;
  const Vector one = hn::Set(d, 1);
  const Vector excess = hn::MulAdd(others, hn::Set(d, 1 / exp_lift), hn::Sub(hn::ConvertTo(d, peaks), one));
  const Vector sum = hn::Add(one, excess);
  // What that sum rounds away counts only near 1, where the logarithm's slope is 1.
  const Vector lost = hn::Sub(excess, hn::Sub(sum, one));
  return hn::Add(log(d, sum), hn::IfThenElseZero(hn::Lt(excess, one), lost));
}

void softmax_row(const float* source, float* target, int64_t count, bool logarithm) {
  const Floats d;
  const Vector largest = hn::Set(d, fold_floats<MaxFold>(source, count));
  const hn::RebindToSigned<Floats> integers;
  Counts peaks = hn::Zero(integers);
  const float sum = fold_terms<SumFold>(count, [&](int64_t index, int64_t width) GRAPHMILL_LOOP_BODY {
    const Vector shifted = hn::Sub(load_up_to(d, source + index, width), largest);
    const Vector power = lifted_exp(d, shifted);
    store_up_to(logarithm ? shifted : power, d, target + index, width);
    return logarithm ? set_peaks_aside(shifted, power, width, peaks) : power;
  });
  if (logarithm) {
    const Vector offset = log_of_sum(hn::SumOfLanes(integers, peaks), hn::Set(d, sum));
    map_floats(target, target, count,
               [&](Floats, Vector x) GRAPHMILL_LOOP_BODY { return hn::Sub(x, offset); });
  } else {
    const Vector factor = hn::Set(d, 1 / sum);
    map_floats(target, target, count,
               [&](Floats, Vector x) GRAPHMILL_LOOP_BODY { return hn::Mul(x, factor); });
  }
}

// One vector's width of columns.
HWY_INLINE void softmax_strip(const float* source, float* target, int64_t rows, int64_t width, int64_t stride,
                              bool logarithm) {
  const Floats d;
  Vector largest = hn::Set(d, -infinity);
  // A NaN is passed over here, and reaches every output through the sum.
  for (int64_t row = 0; row < rows; ++row)
    largest = at_least(largest, load_up_to(d, source + row * stride, width));

  // Summing in blocks keeps the rounding error small.
  constexpr int64_t block = 256;
  Vector sum = hn::Zero(d);
  Counts peaks = hn::Zero(hn::RebindToSigned<Floats>());
  for (int64_t row = 0; row < rows;) {
    Vector block_sum = hn::Zero(d);
    for (const int64_t end = std::min(row + block, rows); row < end; ++row) {
      const Vector shifted = hn::Sub(load_up_to(d, source + row * stride, width), largest);
      const Vector power = lifted_exp(d, shifted);
      store_up_to(logarithm ? shifted : power, d, target + row * stride, width);
      block_sum = hn::Add(block_sum, logarithm ? set_peaks_aside(shifted, power, width, peaks) : power);
    }
    sum = hn::Add(sum, block_sum);
  }

  const Vector correction = logarithm ? log_of_sum(peaks, sum) : hn::Div(hn::Set(d, 1), sum);
  for (int64_t row = 0; row < rows; ++row) {
    const Vector x = load_up_to(d, target + row * stride, width);
    store_up_to(logarithm ? hn::Sub(x, correction) : hn::Mul(x, correction), d, target + row * stride, width);
  }
}

void softmax_each_column(const float* source, float* target, int64_t rows, int64_t columns, int64_t stride,
                         bool logarithm) {
  for_each_vector(columns, [&](int64_t index, int64_t width) GRAPHMILL_LOOP_BODY {
    softmax_strip(source + index, target + index, rows, width, stride, logarithm);
  });
}

// Rows that would leave most of a vector empty are turned on their side, so that each has a lane.
void softmax_each_row(const float* source, float* target, int64_t rows, int64_t columns, bool logarithm) {
  if (2 * columns > lanes) {
    for (int64_t row = 0; row < rows; ++row)
      softmax_row(source + row * columns, target + row * columns, columns, logarithm);
    return;
  }
  constexpr int64_t band = 8 * lanes;
  float turned[lanes * band / 2];
  for (int64_t first = 0; first < rows; first += band) {
    const int64_t count = std::min(band, rows - first);
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = 0; row < count; ++row)
        turned[column * band + row] = source[(first + row) * columns + column];
    }
    softmax_each_column(turned, turned, columns, count, band, logarithm);
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = 0; row < count; ++row)
        target[(first + row) * columns + column] = turned[column * band + row];
    }
  }
}

// For a row whose sums overflow or underflow in float32.
HWY_NOINLINE void normalise_in_float64(const float* source, const Run& scale, const Run& bias, float epsilon,
                                       float* target, int64_t count) {
  const auto size = static_cast<double>(count);
  const double mean = std::accumulate(source, source + count, 0.0) / size;
  double squares = 0;
  for (int64_t index = 0; index < count; ++index) squares += (source[index] - mean) * (source[index] - mean);
  const double factor = 1 / std::sqrt(squares / size + epsilon);
  for (int64_t index = 0; index < count; ++index) {
    const auto element = [&](const Run& run) {
      return static_cast<const float*>(run.data)[run.repeats ? 0 : index];
    };
    target[index] = static_cast<float>((source[index] - mean) * factor * element(scale) + element(bias));
  }
}

void normalise_row(const float* source, const Run& scale, const Run& bias, float epsilon, float* target,
                   int64_t count) {
  const Floats d;
  const auto size = static_cast<float>(count);
  // The mean is found in two parts, since one float is too coarse where it is large beside the spread.
  const Vector rough_mean = hn::Set(d, fold_floats<SumFold>(source, count) / size);
  const auto rough_deviation = [&](int64_t index, int64_t width) GRAPHMILL_LOOP_BODY {
    return hn::Sub(load_up_to(d, source + index, width), rough_mean);
  };
  const Vector rest_of_mean = hn::Set(d, fold_terms<SumFold>(count, rough_deviation) / size);
  const float squares = fold_terms<SumFold>(count, [&](int64_t index, int64_t width) GRAPHMILL_LOOP_BODY {
    const Vector deviation = hn::Sub(rough_deviation(index, width), rest_of_mean);
    return hn::Mul(deviation, deviation);
  });
  const float radicand = squares / size + epsilon;
  if (!std::isnormal(radicand)) return normalise_in_float64(source, scale, bias, epsilon, target, count);
  const Vector factor = hn::Set(d, 1 / std::sqrt(radicand));

  float spread[2][lanes];
  const RunReader scales(scale, spread[0]);
  const RunReader biases(bias, spread[1]);
  for_each_vector(count, [&](int64_t index, int64_t width) GRAPHMILL_LOOP_BODY {
    const Vector normal = hn::Mul(hn::Sub(rough_deviation(index, width), rest_of_mean), factor);
    store_up_to(hn::MulAdd(normal, scales.load(index, width), biases.load(index, width)), d, target + index,
                width);
  });
}

void normalise_run(const Runs& runs, float* target, int64_t count) {
  float spread[4][lanes];
  const RunReader x(runs[0], spread[0]);
  const RunReader mean(runs[1], spread[1]);
  const RunReader factor(runs[2], spread[2]);
  const RunReader bias(runs[3], spread[3]);
  for_each_vector(count, [&](int64_t index, int64_t width) GRAPHMILL_LOOP_BODY {
    const Vector deviation = hn::Sub(x.load(index, width), mean.load(index, width));
    const Vector result = hn::MulAdd(deviation, factor.load(index, width), bias.load(index, width));
    store_up_to(result, Floats(), target + index, width);
  });
}

}  // namespace
}  // namespace graphmill::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphmill::vector {

HWY_EXPORT(softmax_each_row);
HWY_EXPORT(softmax_each_column);
HWY_EXPORT(normalise_row);
HWY_EXPORT(normalise_run);

void softmax_rows(const float* source, float* target, int64_t rows, int64_t columns, bool logarithm) {
  HWY_DYNAMIC_DISPATCH(softmax_each_row)(source, target, rows, columns, logarithm);
}

void softmax_columns(const float* source, float* target, int64_t rows, int64_t columns, int64_t stride,
                     bool logarithm) {
  HWY_DYNAMIC_DISPATCH(softmax_each_column)(source, target, rows, columns, stride, logarithm);
}

void layer_norm_row(const float* source, const Run& scale, const Run& bias, float epsilon, float* target,
                    int64_t count) {
  HWY_DYNAMIC_DISPATCH(normalise_row)(source, scale, bias, epsilon, target, count);
}

void batch_norm_run(const Runs& runs, float* target, int64_t count) {
  HWY_DYNAMIC_DISPATCH(normalise_run)(runs, target, count);
}

}  // namespace graphmill::vector
#endif
