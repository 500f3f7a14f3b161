#include "engines/vector/integer/quantised_loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/vector/integer/quantised_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "engines/vector/activation-inl.h"
#include "engines/vector/integer/quantised-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE {
namespace {

// A true division, since a reciprocal would move some values across a half.
void quantise(const float* source, const Quantisation& to, Byte* target, int64_t count) {
  const Quantiser quantiser(to);
  for_each_vector(count, [&](int64_t index, int64_t width) GRAPHMILL_LOOP_BODY {
    quantiser.store_steps(hn::Div(load_up_to(Floats(), source + index, width), quantiser.scale),
                          target + index, width);
  });
}

void dequantise(const Byte* source, const Quantisation& from, float* target, int64_t count) {
  const Quantiser quantiser(from);
  for_each_vector(count, [&](int64_t index, int64_t width) GRAPHMILL_LOOP_BODY {
    store_up_to(quantiser.load_real(source + index, width), Floats(), target + index, width);
  });
}

// Compares bits, which needs no care for NaN: as signed integers they order the positive floats, and as
// unsigned ones the negative floats, each with its NaN at the top.
Extremes extremes(const float* source, int64_t count) {
  const hn::RebindToUnsigned<Floats> words;
  auto largest_negative = hn::BitCast(words, hn::Set(Floats(), -0.0F));
  IntegerVector largest_positive = hn::Zero(Integers());
  for_each_vector(count, [&](int64_t index, int64_t width) GRAPHMILL_LOOP_BODY {
    const Vector values = load_up_to(Floats(), source + index, width);
    largest_negative = hn::Max(largest_negative, hn::BitCast(words, values));
    largest_positive = hn::Max(largest_positive, hn::BitCast(Integers(), values));
  });
  const Vector lowest = hn::BitCast(Floats(), largest_negative);
  const Vector highest = hn::BitCast(Floats(), largest_positive);
  return {MinFold::across(minimum(lowest, highest)), MaxFold::across(maximum(lowest, highest))};
}

template <typename T>
HWY_INLINE void raise_as(const T* source, T* target, int64_t count) {
  const hn::CappedTag<T, 32> d;
  constexpr int64_t width = hn::MaxLanes(d);
  int64_t index = 0;
  for (; index + width <= count; index += width)
    hn::StoreU(hn::Max(hn::LoadU(d, source + index), hn::LoadU(d, target + index)), d, target + index);
  for (; index < count; ++index) target[index] = std::max(source[index], target[index]);
}

void raise(const Byte* source, ElementType type, Byte* target, int64_t count) {
  if (type == ElementType::uint8) return raise_as(source, target, count);
  raise_as(reinterpret_cast<const std::int8_t*>(source), reinterpret_cast<std::int8_t*>(target), count);
}

// Calls body(row, column, width, the offset in the output) for each vector of the block.
template <typename Body>
HWY_INLINE void for_each_block_vector(const SumBlock& block, int64_t stride, const Body& body) {
  const int64_t rows = block.rows;
  const int64_t columns = block.columns;
  int64_t offset = block.first_row * stride + block.first_column;
  for (int64_t row = 0; row < rows; ++row, offset += stride) {
    for_each_vector(columns, [&](int64_t column, int64_t width)
                                 GRAPHMILL_LOOP_BODY { body(row, column, width, offset + column); });
  }
}

void subtract_weight_zeros(const SumBlock& block) {
  const Integers d;
  for_each_block_vector(block, 0, [&](int64_t row, int64_t column, int64_t, int64_t) GRAPHMILL_LOOP_BODY {
    int32_t* sums = block.sums + row * block_columns + column;
    const auto excess = hn::Mul(hn::Set(d, block.row_sums[row]), hn::LoadU(d, block.weight_zeros + column));
    hn::Store(hn::Sub(hn::Load(d, sums), excess), d, sums);
  });
}

// Sends value(the index in the block, column, width, the offset in the output) to the output.
template <typename Source>
HWY_INLINE void write_output(const SumBlock& block, const IntegerDestination& destination,
                             const Source& value) {
  if (!is_byte(destination.steps.output.type)) {
    auto* output = static_cast<float*>(destination.output);
    for_each_block_vector(block, destination.stride,
                          [&](int64_t row, int64_t column, int64_t width, int64_t at) GRAPHMILL_LOOP_BODY {
                            store_up_to(value(row * block_columns + column, column, width, at), Floats(),
                                        output + at, width);
                          });
    return;
  }
  const Quantiser quantiser(destination.steps.output);
  auto* output = static_cast<Byte*>(destination.output);
  if (block.columns == 4 * lanes) {
    const int64_t stride = destination.stride;
    const int64_t end = block.rows * block_columns;
    int64_t at = block.first_row * stride + block.first_column;
    for (int64_t index = 0; index < end; index += block_columns, at += stride) {
      quantiser.store_four(
          [&](int64_t column) GRAPHMILL_LOOP_BODY {
            return hn::Mul(value(index + column, column, lanes, at + column), quantiser.inverse_scale);
          },
          output + at);
    }
    return;
  }
  for_each_block_vector(block, destination.stride,
                        [&](int64_t row, int64_t column, int64_t width, int64_t at) GRAPHMILL_LOOP_BODY {
                          const Vector real = value(row * block_columns + column, column, width, at);
                          quantiser.store_steps(hn::Mul(real, quantiser.inverse_scale), output + at, width);
                        });
}

void finish(const SumBlock& block, const IntegerDestination& destination) {
  const Floats d;
  const Integers integers;
  const IntegerMatmulAttributes& steps = destination.steps;
  if (block.row_sums != nullptr) subtract_weight_zeros(block);

  HWY_ALIGN int32_t excess[block_columns];
  HWY_ALIGN float scales[block_columns];
  HWY_ALIGN float bias[block_columns];
  for_each_vector(block.columns, [&](int64_t column, int64_t width) GRAPHMILL_LOOP_BODY {
    hn::Store(hn::Mul(hn::LoadU(integers, block.weight_sums + column),
                      hn::Set(integers, unsigned_zero(destination.input))),
              integers, excess + column);
    hn::Store(hn::Mul(hn::LoadU(d, block.weight_scales + column), hn::Set(d, destination.input.scale)), d,
              scales + column);
    hn::Store(destination.bias != nullptr
                  ? load_up_to(d, destination.bias + block.first_column + column, width)
                  : hn::Set(d, -0.0F),
              d, bias + column);
  });
  int32_t* sums = block.sums;
  const auto exact = [&](int64_t index, int64_t column) GRAPHMILL_LOOP_BODY {
    return hn::Sub(hn::Load(integers, sums + index), hn::Load(integers, excess + column));
  };
  if (steps.output.type == ElementType::int32) {
    return write_output(block, destination,
                        [&](int64_t index, int64_t column, int64_t, int64_t)
                            GRAPHMILL_LOOP_BODY { return hn::BitCast(d, exact(index, column)); });
  }

  const bool rounds = is_byte(steps.rounding.type);
  const bool clips = steps.activation.kind == ActivationKind::clip;
  const Quantiser rounding(steps.rounding);
  const Quantiser residual_quantiser(steps.residual);
  const void* residual = destination.residual;
  const bool has_byte_residual = is_byte(steps.residual.type);
  const Activation activation = steps.activation;
  const auto real = [&](int64_t index, int64_t column, int64_t width, int64_t at) GRAPHMILL_LOOP_BODY {
    Vector value = hn::MulAdd(hn::ConvertTo(d, exact(index, column)), hn::Load(d, scales + column),
                              hn::Load(d, bias + column));
    if (rounds) value = rounding.rounded(value);
    if (residual != nullptr) {
      value =
          hn::Add(value, has_byte_residual
                             ? residual_quantiser.load_real(static_cast<const Byte*>(residual) + at, width)
                             : load_up_to(d, static_cast<const float*>(residual) + at, width));
    }
    return clips ? clip(d, value, activation.alpha, activation.beta) : value;
  };
  if (clips || activation.kind == ActivationKind::none) return write_output(block, destination, real);

  // The other activations need the registers to themselves.
  auto* values = reinterpret_cast<float*>(sums);
  for_each_block_vector(block, destination.stride,
                        [&](int64_t row, int64_t column, int64_t width, int64_t at) GRAPHMILL_LOOP_BODY {
                          const int64_t index = row * block_columns + column;
                          hn::Store(real(index, column, width, at), d, values + index);
                        });
  const int64_t runs = block.columns == block_columns ? 1 : block.rows;
  for (int64_t run = 0; run < runs; ++run) {
    float* start = values + run * block_columns;
    activate_floats(start, start, block.rows / runs * block.columns, activation);
  }
  write_output(block, destination, [&](int64_t index, int64_t, int64_t, int64_t) GRAPHMILL_LOOP_BODY {
    return hn::Load(d, values + index);
  });
}

QuantisedLoops quantised_loops() {
  return {quantise, dequantise, extremes, raise, finish};
}

}  // namespace
}  // namespace graphmill::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphmill::vector {

HWY_EXPORT(quantised_loops);

QuantisedLoops best_quantised_loops() {
  return HWY_DYNAMIC_DISPATCH(quantised_loops)();
}

}  // namespace graphmill::vector
#endif
