#include <limits>

#include "ops/elementwise/activation.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/nn/gradients.h"
#include "ops/nn/normalisation.h"
#include "ops/quantised/quantisation.h"
#include "random/data.h"
#include "random/mutation.h"
#include "random/recipes.h"

namespace graphmill::random_graphs {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();

Value& add_either_way(Builder& builder, const Op& op, Value& first, Value& second) {
  return builder.dice.percent(70) ? builder.add(op, {&first, &second}) : builder.add(op, {&second, &first});
}

void any_elementwise(Builder& builder) {
  Value& x = builder.numbers();
  const Op& op = elementwise_op(builder.dice, builder.dice.pick({1, 2}));
  const Attributes attributes = mutated(builder.dice, op, {});
  if (op.required_inputs == 1) {
    builder.add(op, {&x}, attributes);
  } else {
    builder.add(op, {&x, &builder.partner(x)}, attributes);
  }
}

void arithmetic(Builder& builder) {
  Dice& dice = builder.dice;
  Value* x = &builder.numbers();
  for (int64_t left = dice.between(1, 6); left > 0; --left) {
    if (dice.percent(30) && is_float(element_of(*x))) {
      const Op& op =
          *dice.pick({&ops::neg, &ops::abs, &ops::sqrt, &ops::exp, &ops::log, &ops::erf, &ops::reciprocal});
      x = dice.percent(40) ? &add_activation(builder, *x) : &builder.add(op, {x});
      continue;
    }
    const Op& op =
        *dice.pick({&ops::add, &ops::add, &ops::sub, &ops::mul, &ops::mul, &ops::div, &ops::max, &ops::min});
    x = &add_either_way(builder, op, *x, builder.partner(*x));
  }
}

// The operands that tempt a simplifier.
void special_operand(Builder& builder) {
  Value& x = builder.numbers();
  const Op& op =
      *builder.dice.pick({&ops::add, &ops::sub, &ops::mul, &ops::div, &ops::pow, &ops::max, &ops::min});
  const double value = builder.dice.pick({0., -0., 1., -1., 2., 3., 0.5, -0.5, 6., 1e-8});
  add_either_way(builder, op, x, builder.dice.percent(15) ? x : builder.scalar(element_of(x), value));
}

void casts(Builder& builder) {
  Value* x = &builder.numbers();
  const ElementType original = element_of(*x);
  for (int64_t left = builder.dice.between(1, 2); left > 0; --left)
    x = &builder.add(ops::cast, {x}, CastAttributes{builder.dice.up_to(ElementType::float64)});
  if (builder.dice.percent(60)) builder.add(ops::cast, {x}, CastAttributes{original});
}

void selection(Builder& builder) {
  Value& x = builder.numbers();
  const Op& comparison = *builder.dice.pick({&ops::less, &ops::less_or_equal, &ops::equal});
  Value* condition = &add_either_way(builder, comparison, x, builder.partner(x));
  if (builder.dice.percent(30)) condition = &builder.partner(*condition);
  if (builder.dice.percent(20)) condition = &builder.add(ops::logical_not, {condition});
  builder.add(ops::where, {condition, &x, &builder.partner(x)});
}

void activations(Builder& builder) {
  Value& x = add_activation(builder, builder.floats());
  if (builder.dice.percent(40)) add_activation(builder, x);
  if (builder.dice.percent(15)) builder.add(ops::relu_gradient, {&builder.partner(x), &x});
}

void quantisation(Builder& builder) {
  Value& x = builder.floats();
  if (builder.dice.percent(70)) {
    add_quantisation(builder, x);
    return;
  }
  const Node& chosen = builder.add_exactly(ops::choose_quantisation, {&x});
  builder.add(ops::quantise, {&x, &chosen.output(0), &chosen.output(1)});
}

Value& add_batch_norm(Builder& builder, Value& x, int64_t axis) {
  const Dims channels = {shape_of(x, static_cast<int>(axis) + 1)[axis]};
  need(channels[0].is_constant());
  const ElementType element = element_of(x);
  return builder.add(ops::batch_norm,
                     {&x, &builder.weights(element, channels), &builder.weights(element, channels),
                      &builder.weights(element, channels),
                      &builder.parameter(positive_tensor(builder.dice, element, {channels[0].value()}))},
                     NormAttributes{axis});
}

void epilogue(Builder& builder) {
  Value& x = builder.floats(2);
  add_epilogue(builder, x, builder.dice.below(shape_of(x).size()));
}

}  // namespace

Value& add_activation(Builder& builder, Value& value) {
  Dice& dice = builder.dice;
  Activation activation{dice.percent(45) ? ActivationKind::clip : dice.up_to(ActivationKind::gelu_tanh)};
  if (activation.kind == ActivationKind::clip) {
    activation.alpha = dice.pick({0.F, 0.F, 0.F, -1.F, 0.5F, -infinity});
    activation.beta = dice.pick({infinity, infinity, infinity, 6.F, 6.F, 1.F, 0.F});
  } else {
    activation.alpha = dice.pick({0.2F, 1.F / 6, 0.F, -0.5F, 2.F});
    activation.beta = 0.5F;
  }
  return builder.add(ops::activate, {&value}, activation);
}

Value& add_epilogue(Builder& builder, Value& value, int64_t channel_axis) {
  Dice& dice = builder.dice;
  Value* x = &value;
  for (int64_t left = dice.between(0, 3); left > 0; --left) {
    const Dims& dims = shape_of(*x, static_cast<int>(channel_axis) + 1);
    Dims channels(dims.size() - channel_axis, 1);
    channels[0] = dims[channel_axis];
    const int64_t choice = dice.below(10);
    if (choice < 4) {
      const Op& op = *dice.pick({&ops::add, &ops::add, &ops::add, &ops::mul, &ops::sub, &ops::div});
      x = &add_either_way(builder, op, *x, builder.weights(element_of(*x), channels));
    } else if (choice < 5) {
      x = &add_batch_norm(builder, *x, channel_axis);
    } else if (choice < 7) {
      x = &add_either_way(builder, ops::add, *x,
                          dice.percent(70) ? builder.operand(element_of(*x), dims) : builder.partner(*x));
    } else {
      x = &add_activation(builder, *x);
    }
  }
  return *x;
}

Value& add_quantisation(Builder& builder, Value& value) {
  Dice& dice = builder.dice;
  Value& scale = builder.parameter(
      Tensor::from_doubles(ElementType::float32, {}, {dice.pick({0.013, 0.05, 0.25, 0.7})}));
  const ElementType element = dice.pick({ElementType::uint8, ElementType::int8});
  Value& zero = builder.parameter(Tensor::from_integers(element, {}, {dice.pick({0, 0, 3, 120, 128, 255})}));
  return builder.add(ops::dequantise, {&builder.add(ops::quantise, {&value, &scale, &zero}), &scale, &zero});
}

Value& quantised_weights(Builder& builder, const Dims& dims, size_t axis) {
  Dice& dice = builder.dice;
  need(constants_of(dims).has_value());
  Shape scales(dice.percent(50) ? dims.size() - axis : 0, 1);
  if (!scales.empty()) scales[0] = dims[axis].value();
  const ElementType element = dice.pick({ElementType::int8, ElementType::int8, ElementType::uint8});
  const int64_t highest_zero = dice.pick({0, 0, 200});
  return builder.add(ops::dequantise,
                     {&builder.weights(element, dims),
                      &builder.constant(positive_tensor(dice, ElementType::float32, scales, 1. / 256)),
                      &builder.constant(integer_tensor(dice, element, scales, 0, highest_zero))});
}

std::vector<Recipe> elementwise_recipes() {
  return {{any_elementwise, 10}, {arithmetic, 8},  {special_operand, 4}, {casts, 3},
          {selection, 3},        {activations, 3}, {quantisation, 1},    {epilogue, 2}};
}

}  // namespace graphmill::random_graphs
