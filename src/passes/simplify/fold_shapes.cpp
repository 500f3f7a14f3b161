// A small tensor that the type rules have worked out needs none of the nodes that compute it.
#include "passes/common/known_value.h"
#include "passes/pass.h"

namespace graphmill {
namespace {

bool fold_shape(Node& node, Rewriter& rewriter) {
  // A node without inputs, such as the two that this pass makes, is no work to begin with.
  if (node.input_count() == 0 || node.output_count() == 0 || node.op().has_effects) return false;
  for (int index = 0; index < node.output_count(); ++index) {
    if (!is_worked_out(node.output(index).type())) return false;
  }
  std::vector<Value*> values(node.output_count());
  for (int index = 0; index < node.output_count(); ++index) {
    const auto [op, attributes] = known_value(node.output(index).type());
    values[index] = &rewriter.add(*op, {}, attributes);
  }
  rewriter.replace(node, values);
  return true;
}

}  // namespace

const Pass passes::fold_shapes = {.name = "fold-shapes", .rewrite = fold_shape};

}  // namespace graphmill
