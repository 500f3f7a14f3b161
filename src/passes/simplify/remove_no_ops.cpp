// Removes the nodes whose output is one of their inputs, bit for bit and in the same shape.
#include <algorithm>
#include <cmath>

#include "ops/control/requirements.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/shape/movement.h"
#include "ops/shape/shape.h"
#include "passes/common/matching.h"
#include "passes/pass.h"

namespace graphmill {
namespace {

// For floats, the sign of a zero counts.
bool is_filled_with(const Value& value, double wanted) {
  const Tensor* tensor = value.constant();
  if (tensor == nullptr) return false;
  const int64_t size = tensor->size();
  for (int64_t index = 0; index < size; ++index) {
    const double element = tensor->double_at(index);
    if (element != wanted) return false;
    if (is_float(tensor->type) && std::signbit(element) != std::signbit(wanted)) return false;
  }
  return true;
}

struct NeutralElement {
  const Op* op;
  double value;
  bool commutes;
};

// Adding +0 is missing because it turns -0 into +0.
constexpr NeutralElement neutral_elements[] = {
    {&ops::add, -0.0, true},     {&ops::sub, 0, false},        {&ops::mul, 1, true},
    {&ops::div, 1, false},       {&ops::pow, 1, false},        {&ops::logical_and, 1, true},
    {&ops::logical_or, 0, true}, {&ops::logical_xor, 0, true},
};

Value* operand_beside_neutral(const Node& node) {
  const NeutralElement* neutral = std::ranges::find(neutral_elements, &node.op(), &NeutralElement::op);
  if (neutral == std::end(neutral_elements)) return nullptr;
  if (is_filled_with(node.input(1), neutral->value)) return &node.input(0);
  if (neutral->commutes && is_filled_with(node.input(0), neutral->value)) return &node.input(1);
  return nullptr;
}

Value* chosen_branch(const Node& where) {
  if (is_filled_with(where.input(0), 1)) return &where.input(1);
  return is_filled_with(where.input(0), 0) ? &where.input(2) : nullptr;
}

// A backward slice can keep the shape and still move the elements.
bool steps_forward(const Node& slice) {
  if (!slice.has_input(4)) return true;
  const std::optional<Shape> steps = slice.input(4).type().constant_contents();
  return steps && std::ranges::all_of(*steps, [](int64_t step) { return step > 0; });
}

// Whether the node copies its first input if it keeps that input's shape.
bool only_resizes(const Node& node) {
  if (node.is(ops::slice)) return steps_forward(node);
  return node.op().is_view || node.op().movement == Movement::repeats ||
         (node.is(ops::split) && node.output_count() == 1);
}

// The value that the sizes are the shape of, if any.
const Value* measured_by(const Value& sizes) {
  const Node* node = &sizes.producer();
  if (node->is(ops::cast) && size_of(sizes.type().element) >= sizeof(int32_t))
    node = &node->input(0).producer();
  return node->is(ops::shape_of) ? &node->input(0) : nullptr;
}

// An earlier value that has the same shape, even where the types do not know its sizes.
const Value* origin_of_shape(const Value& value, int depth = 0) {
  constexpr int longest_search = 8;
  const Node& node = value.producer();
  if (depth == longest_search) return &value;
  const bool takes_sizes = node.is(ops::require_shape) ||
                           (node.is(ops::expand) && node.input(0).type().has_rank(0)) ||
                           (node.is(ops::reshape) && node.attributes<ReshapeAttributes>().allow_zero);
  if (const Value* measured = takes_sizes ? measured_by(node.input(1)) : nullptr)
    return origin_of_shape(*measured, depth + 1);
  if (!node.op().is_elementwise) return &value;
  for (const Value* operand : node.inputs()) {
    if (keeps_shape_of(node, *operand)) return origin_of_shape(*operand, depth + 1);
  }
  if (node.input_count() != 2) return &value;
  const Value* origin = origin_of_shape(node.input(0), depth + 1);
  return origin == origin_of_shape(node.input(1), depth + 1) ? origin : &value;
}

// A requirement that stays would stand between ops that could be fused.
bool always_holds(const Node& requirement) {
  if (is_proved(requirement.op(), requirement.input(0).type(), requirement.input(1).type())) return true;
  const Value* measured = requirement.is(ops::require_shape) ? measured_by(requirement.input(1)) : nullptr;
  return measured != nullptr && origin_of_shape(*measured) == origin_of_shape(requirement.input(0));
}

Value* passed_through(const Node& node) {
  if (node.is(ops::identity) || (node.is(ops::concat) && node.input_count() == 1)) return &node.input(0);
  if (node.is(ops::pad)) return is_filled_with(node.input(1), 0) ? &node.input(0) : nullptr;
  if (node.is(ops::require) || node.is(ops::require_shape))
    return always_holds(node) ? &node.input(0) : nullptr;
  if (only_resizes(node))
    return same_type(node.input(0).type(), node.output().type()) ? &node.input(0) : nullptr;
  if (node.is(ops::neg) || node.is(ops::logical_not)) {
    const Node* inverse = producer_if(node.input(0), node.op());
    return inverse != nullptr && !inverse->has_control_edges() ? &inverse->input(0) : nullptr;
  }
  Value* operand = node.is(ops::where) ? chosen_branch(node) : operand_beside_neutral(node);
  return operand != nullptr && keeps_shape_of(node, *operand) ? operand : nullptr;
}

bool remove_no_op(Node& node, Rewriter& rewriter) {
  Value* source = passed_through(node);
  if (source == nullptr) return false;
  rewriter.replace(node, *source);
  return true;
}

}  // namespace

const Pass passes::remove_no_ops = {.name = "remove-no-ops", .rewrite = remove_no_op};

}  // namespace graphmill
