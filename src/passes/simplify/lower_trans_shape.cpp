#include "ops/shape/shape.h"
#include "passes/pass.h"

namespace graphmill {
namespace {

// No engine runs TransShape. It becomes a copy, which the planner turns into a view where it can.
bool lower_to_copy(Node& node, Rewriter& rewriter) {
  if (!node.is(ops::trans_shape)) return false;
  rewriter.replace(node, rewriter.add(ops::memcpy, node.inputs(), node.fields()));
  return true;
}

}  // namespace

const Pass passes::lower_trans_shape = {.name = "lower-trans-shape", .rewrite = lower_to_copy};

}  // namespace graphmill
