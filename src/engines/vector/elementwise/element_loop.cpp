#include "engines/vector/elementwise/element_loop.h"

#include <algorithm>

#include "engines/vector/elementwise/loop_tables.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/nn/gradients.h"

namespace graphmill::vector {
namespace {

std::optional<Power> constant_power(const Value& exponent) {
  const Tensor* constant = exponent.constant();
  if (constant == nullptr || constant->size() != 1) return std::nullopt;
  const double number = constant->double_at(0);
  if (number == 2) return Power::square;
  if (number == 3) return Power::cube;
  if (number == 0.5) return Power::half;
  if (number == -1) return Power::inverse;
  return std::nullopt;
}

ElementLoop find_loop(const Node& node) {
  const ElementType type = node.input(0).type().element;
  const ElementType result = node.output().type().element;
  if (node.is(ops::where)) return {.run = where_loop(size_of(result)), .operand_count = 3};
  if (!is_convertible(type) || !is_convertible(result)) return {};
  if (node.is(ops::cast)) return cast_loop(type, result);
  if (node.is(ops::activate)) {
    const auto& activation = node.attributes<Activation>();
    if (activation.kind == ActivationKind::none) return cast_loop(type, type);
    return {.run = activation_loop(activation.kind, type),
            .parameters = {activation.alpha, activation.beta},
            .cost = facts_of(activation.kind).error.steps > 1 ? 6 : 1};
  }
  if (node.is(ops::relu_gradient)) {
    return {.run = relu_gradient_loop(type),
            .operand_count = 2,
            .parameters = {node.attributes<ReluGradientAttributes>().leak}};
  }
  if (node.is(ops::pow)) {
    const std::optional<Power> power = constant_power(node.input(1));
    return {.run = power ? power_loop(*power, type) : nullptr};
  }
  const auto functions = elementwise_functions();
  const auto function = std::ranges::find(functions, &node.op(), &ElementwiseFunction::op);
  if (function == functions.end()) return {};
  return {.run = result == ElementType::boolean ? simple_loop(function->id, type)
                                                : formula_loop(function->id, type),
          .operand_count = node.input_count(),
          .cost = function->error.steps > 1 ? 6 : 1};
}

}  // namespace

std::optional<ElementLoop> element_loop_for(const Node& node) {
  if (!node.op().is_elementwise || node.input_count() == 0 || node.output_count() != 1) return std::nullopt;
  const ElementLoop loop = find_loop(node);
  return loop.run != nullptr ? std::optional(loop) : std::nullopt;
}

}  // namespace graphmill::vector
