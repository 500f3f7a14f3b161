// Removes the nodes whose output is one of their inputs, bit for bit and in the same shape.
#include "ir/op_rules.h"
#include "ops/elementwise/unary.h"
#include "passes/common/matching.h"
#include "passes/pass.h"

namespace graphmill {
namespace {

Value* operand_beside_neutral(const Node& node, double neutral) {
  if (rules::is_filled_with(node.input(1), neutral)) return &node.input(0);
  return node.op().is_commutative && rules::is_filled_with(node.input(0), neutral) ? &node.input(1) : nullptr;
}

bool has_listed_shape(const Node& node) {
  return node.op().has_listed_shape != nullptr && node.op().has_listed_shape(node);
}

// The value that the sizes are the shape of, if any.
const Value* measured_by(const Value& sizes) {
  const Node* node = &sizes.producer();
  if (node->is(ops::cast) && size_of(sizes.type().element) >= sizeof(int32_t))
    node = &node->input(0).producer();
  return node->op().gives_shape ? &node->input(0) : nullptr;
}

// An earlier value that has the same shape, even where the types do not know its sizes.
const Value* origin_of_shape(const Value& value, int depth = 0) {
  constexpr int longest_search = 8;
  const Node& node = value.producer();
  if (depth == longest_search) return &value;
  if (const Value* measured = has_listed_shape(node) ? measured_by(node.input(1)) : nullptr)
    return origin_of_shape(*measured, depth + 1);
  if (!node.op().is_elementwise) return &value;
  for (const Value* operand : node.inputs()) {
    if (keeps_shape_of(node, *operand)) return origin_of_shape(*operand, depth + 1);
  }
  if (node.input_count() != 2) return &value;
  const Value* origin = origin_of_shape(node.input(0), depth + 1);
  return origin == origin_of_shape(node.input(1), depth + 1) ? origin : &value;
}

// Whether the node only checks a shape that its input has anyway. It would stand between ops that could fuse.
bool checks_own_shape(const Node& node) {
  const Value* measured =
      node.op().is_pass_through && has_listed_shape(node) ? measured_by(node.input(1)) : nullptr;
  return measured != nullptr && origin_of_shape(*measured) == origin_of_shape(node.input(0));
}

// An elementwise op may still broadcast it.
Value* unchanged_operand(const Node& node) {
  const Op& op = node.op();
  if (op.neutral_element) return operand_beside_neutral(node, *op.neutral_element);
  return op.unchanged_input != nullptr ? op.unchanged_input(node) : nullptr;
}

Value* passed_through(const Node& node) {
  const Op& op = node.op();
  if (Value* operand = unchanged_operand(node))
    return !op.is_elementwise || keeps_shape_of(node, *operand) ? operand : nullptr;
  if (op.is_involution) {
    const Node* inverse = bypassable_producer(node.input(0), op);
    return inverse != nullptr ? &inverse->input(0) : nullptr;
  }
  const bool only_resizes = (op.is_view && !op.is_pass_through) || op.movement == Movement::repeats;
  const bool is_idle =
      only_resizes ? same_type(node.input(0).type(), node.output().type()) : checks_own_shape(node);
  return is_idle ? &node.input(0) : nullptr;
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
