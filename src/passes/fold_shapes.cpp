// A small tensor that the type rules have worked out needs none of the nodes that compute it.
#include "ops/shape.h"
#include "passes/pass.h"

namespace graphmill {
namespace {

bool is_worked_out(const TensorType& type) {
  return type.contents && all_known(*type.contents) && type.constant_shape();
}

Value& add_known_value(const TensorType& type, Rewriter& rewriter) {
  const Shape shape = *type.constant_shape();
  if (const std::optional<Shape> elements = type.constant_contents()) {
    return rewriter.constant(
        Tensor::from_integers(type.element, shape, {elements->begin(), elements->end()}));
  }
  return rewriter.add(
      ops::shape_value, {},
      ShapeValueAttributes{.element = type.element, .shape = shape, .contents = *type.contents});
}

bool fold_shape(Node& node, Rewriter& rewriter) {
  // A node without inputs, such as the two that this pass makes, is no work to begin with.
  if (node.input_count() == 0 || node.output_count() == 0 || node.op().has_effects) return false;
  for (int index = 0; index < node.output_count(); ++index) {
    if (!is_worked_out(node.output(index).type())) return false;
  }
  std::vector<Value*> values(node.output_count());
  for (int index = 0; index < node.output_count(); ++index) {
    values[index] = &add_known_value(node.output(index).type(), rewriter);
  }
  rewriter.replace(node, values);
  return true;
}

}  // namespace

const Pass passes::fold_shapes = {.name = "fold-shapes", .rewrite = fold_shape};

}  // namespace graphmill
