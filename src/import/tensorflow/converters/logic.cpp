// Comparisons, boolean ops, and choosing by a condition.
#include "import/tensorflow/converters/requirements.h"
#include "import/tensorflow/node_context.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"

namespace graphmill::tensorflow {
namespace {

template <const Op& op>
Outputs swapped(NodeContext& node) {
  return {node.add(op, {node.input(1), node.input(0)})};
}

bool cannot_broadcast(const TensorType& first, const TensorType& second) {
  if (!first.shape || !second.shape) return false;
  for (int back = 1; back <= std::min(first.rank(), second.rank()); ++back) {
    const Dim& one = first.dim(first.rank() - back);
    const Dim& other = second.dim(second.rank() - back);
    if (one.is_constant() && other.is_constant() && one != other && one != 1 && other != 1) return true;
  }
  return false;
}

// For Python's `==`, operands whose shapes do not fit are simply unequal.
Outputs convert_equal(NodeContext& node) {
  if (!node.flag("incompatible_shape_error", true) &&
      cannot_broadcast(node.input(0)->type(), node.input(1)->type()))
    return {node.scalar(0, ElementType::boolean)};
  return direct<ops::equal>(node);
}

Outputs not_equal(NodeContext& node) {
  return {node.add(ops::logical_not, convert_equal(node))};
}

Outputs approximately_equal(NodeContext& node) {
  const Term distance = abs(node.add(ops::sub, node.inputs()));
  return {distance < node.real("tolerance", 1e-5F)};
}

template <const Op& comparison>
Outputs compare_with_infinity(NodeContext& node) {
  const Term magnitude = node.add(ops::abs, node.inputs());
  return {node.add(comparison, {magnitude, magnitude.scalar(std::numeric_limits<double>::infinity())})};
}

// A vector of conditions chooses whole rows, where broadcasting would align it with the last axis.
Outputs select(NodeContext& node) {
  Term condition = node.input(0);
  const Term if_true = node.input(1);
  const TensorType& type = condition->type();
  const bool may_be_rows = !type.shape || (type.rank() == 1 && !if_true->type().has_rank(1));
  if (!type.has_rank(0)) {
    const Term rank = condition.axis_count();
    const Term axes = where(rank < 2, rank, if_true.axis_count());
    const Term sizes = if_true.shape().slice({0}, axes.unsqueeze({0}));
    condition =
        with_shape(condition, sizes, "the condition must have the shape of the values, or of their rows");
  }
  if (may_be_rows) condition = condition.aligned_to_front(if_true);
  const Term if_false = shaped_like(node.input(2), if_true, "both choices must have one shape");
  return {where(condition, if_true, if_false)};
}

}  // namespace

void add_logic_converters(ConverterTable& table) {
  table.insert({
      {"ApproximateEqual", {approximately_equal}},
      {"Equal", {convert_equal}},
      {"Greater", {swapped<ops::less>}},
      {"GreaterEqual", {swapped<ops::less_or_equal>}},
      {"IsFinite", {compare_with_infinity<ops::less>}},
      {"IsInf", {compare_with_infinity<ops::equal>}},
      {"IsNan", {direct<ops::is_nan>}},
      {"Less", {direct<ops::less>}},
      {"LessEqual", {direct<ops::less_or_equal>}},
      {"LogicalAnd", {direct<ops::logical_and>}},
      {"LogicalNot", {direct<ops::logical_not>}},
      {"LogicalOr", {direct<ops::logical_or>}},
      {"NotEqual", {not_equal}},
      {"Select", {select}},
      {"SelectV2", {direct<ops::where>}},
  });
}

}  // namespace graphmill::tensorflow
