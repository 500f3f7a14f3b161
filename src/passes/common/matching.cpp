#include "passes/common/matching.h"

#include <algorithm>

#include "ops/common/type_rules.h"
#include "ops/elementwise/binary.h"
#include "ops/shape/movement.h"

namespace graphmill {
namespace {

// Without proof that the shapes are equal, an operand still cannot widen another if it has only sizes of 1.
bool cannot_widen(const TensorType& operand, const TensorType& other) {
  if (!operand.shape) return false;
  if (operand.rank() == 0) return true;
  if (!other.shape || operand.rank() > other.rank()) return false;
  for (int axis = -operand.rank(); axis < 0; ++axis) {
    const Dim& size = other.dim(axis);
    const bool is_fixed = size.is_constant() && size.value() != 1;
    if (!is_fixed && operand.dim(axis) != 1 && operand.dim(axis) != size) return false;
  }
  return true;
}

}  // namespace

Node* producer_if(const Value& value, const Op& op) {
  Node& producer = value.producer();
  const auto is_elsewhere = [&](const Use& use) { return use.node->engine != producer.engine; };
  if (!producer.is(op) || (!producer.engine.empty() && std::ranges::any_of(value.uses(), is_elsewhere)))
    return nullptr;
  return &producer;
}

Node* inner_producer_if(const Value& value, const Op& op) {
  return value.sole_consumer() != nullptr ? producer_if(value, op) : nullptr;
}

Node* bypassable_producer(const Value& value, const Op& op) {
  return value.producer().has_control_edges() ? nullptr : producer_if(value, op);
}

Node* sole_consumer_if(const Value& value, const Op& op) {
  Node* consumer = value.sole_consumer();
  return consumer != nullptr && consumer->is(op) ? consumer : nullptr;
}

bool keeps_shape_of(const Node& node, const Value& operand) {
  return std::ranges::all_of(node.inputs(), [&](const Value* input) {
    return input == nullptr || input == &operand || cannot_widen(input->type(), operand.type());
  });
}

std::optional<double> scalar_of(const Value& value) {
  const Tensor* tensor = value.constant();
  if (tensor == nullptr || tensor->size() != 1) return std::nullopt;
  return tensor->double_at(0);
}

std::optional<ScalarOperation> scalar_operation(const Node& node, const Op& op) {
  if (!node.is(op)) return std::nullopt;
  for (int index = 0; index < (op.is_commutative ? 2 : 1); ++index) {
    const std::optional<double> scalar = scalar_of(node.input(1 - index));
    if (scalar && keeps_shape_of(node, node.input(index))) {
      return ScalarOperation{.operand = &node.input(index), .scalar = *scalar};
    }
  }
  return std::nullopt;
}

std::optional<ScalarOperation> scaling(const Node& node) {
  const std::optional<ScalarOperation> division = scalar_operation(node, ops::div);
  if (!division) return scalar_operation(node, ops::mul);
  if (!is_float(division->operand->type().element)) return std::nullopt;
  return ScalarOperation{.operand = division->operand, .scalar = 1 / division->scalar};
}

bool fits_float(double scalar) {
  return static_cast<float>(scalar) == scalar;
}

std::optional<Shape> permutation_of(const Node& transpose) {
  Shape permutation = transpose.attributes<TransposeAttributes>().permutation;
  if (permutation.empty()) {
    const TensorType& type = transpose.input(0).type();
    if (!type.shape) return std::nullopt;
    for (int axis = type.rank() - 1; axis >= 0; --axis) permutation.push_back(axis);
  }
  for (int64_t& axis : permutation) axis = normalise_axis(axis, std::ssize(permutation));
  return permutation;
}

}  // namespace graphmill
