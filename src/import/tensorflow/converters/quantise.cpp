// Rounding floats to the levels of a quantised range, which is first moved so that zero is one of them.
#include "import/tensorflow/converters/array_pieces.h"
#include "ops/binary.h"
#include "ops/unary.h"

namespace graphmill::tensorflow {
namespace {

// The bounds broadcast along the last axis. Where both are zero, so is the result.
Value* fake_quantise(NodeContext& node, Value* low, Value* high) {
  const int64_t bits = node.integer("num_bits", 8);
  if (bits < 2 || bits > 16)
    fail(ErrorKind::bad_model, "num_bits must lie between 2 and 16, but is {}", bits);
  Value* x = node.input(0);
  const auto apply = [&](const Op& op, Value* first, Value* second) { return node.add(op, {first, second}); };
  const auto clamp = [&](Value* value, Value* least, Value* most) {
    return apply(ops::max, apply(ops::min, value, most), least);
  };
  const auto round_half_up = [&](Value* value) {
    return node.add(ops::floor, {apply(ops::add, value, node.scalar_like(x, 0.5))});
  };
  Value* first_level = node.scalar_like(x, node.flag("narrow_range") ? 1 : 0);
  Value* last_level = node.scalar_like(x, (1 << bits) - 1);
  Value* steps = apply(ops::sub, last_level, first_level);
  Value* width = apply(ops::sub, high, low);
  Value* scale = apply(ops::div, width, steps);
  Value* levels_per_unit = apply(ops::div, steps, width);
  Value* exact_zero_level = apply(ops::sub, first_level, apply(ops::mul, low, levels_per_unit));
  Value* zero_level = round_half_up(clamp(exact_zero_level, first_level, last_level));
  Value* least = apply(ops::mul, apply(ops::sub, first_level, zero_level), scale);
  Value* most = apply(ops::mul, apply(ops::sub, last_level, zero_level), scale);
  Value* level =
      round_half_up(apply(ops::mul, apply(ops::sub, clamp(x, least, most), least), levels_per_unit));
  Value* rounded = apply(ops::mul, apply(ops::add, level, apply(ops::sub, first_level, zero_level)), scale);
  Value* zero = zero_like(node, x);
  Value* is_unset = apply(ops::logical_and, apply(ops::equal, low, zero), apply(ops::equal, high, zero));
  return node.add(ops::where, {is_unset, zero, rounded});
}

Outputs with_attributes(NodeContext& node) {
  const float low = node.real("min", -6);
  const float high = node.real("max", 6);
  if (!(low < high)) fail(ErrorKind::bad_model, "min must be below max, but they are {} and {}", low, high);
  return {fake_quantise(node, node.scalar_like(node.input(0), low), node.scalar_like(node.input(0), high))};
}

Outputs with_inputs(NodeContext& node) {
  return {fake_quantise(node, node.input(1), node.input(2))};
}

}  // namespace

void add_quantise_converters(ConverterTable& table) {
  table.insert({
      {"FakeQuantWithMinMaxArgs", {with_attributes}},
      {"FakeQuantWithMinMaxVars", {with_inputs}},
      {"FakeQuantWithMinMaxVarsPerChannel", {with_inputs}},
  });
}

}  // namespace graphmill::tensorflow
