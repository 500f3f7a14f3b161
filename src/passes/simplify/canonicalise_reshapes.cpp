// All ways to give a tensor a known new shape become one TransShape, so later passes match only that.
#include "ops/shape/shape.h"
#include "passes/common/matching.h"
#include "passes/pass.h"

namespace graphmill {
namespace {

// An internal view is what a TransShape is lowered to.
bool only_reshapes(const Op& op) {
  return op.is_view && !op.is_pass_through && !op.is_internal;
}

// The value that a TransShape in the node's place would read, where that is progress.
Value* source_of(const Node& node) {
  if (!only_reshapes(node.op())) return nullptr;
  if (!node.is(ops::trans_shape)) return &node.input(0);
  const Node* earlier = producer_if(node.input(0), ops::trans_shape);
  return earlier != nullptr && !earlier->has_control_edges() ? &earlier->input(0) : nullptr;
}

bool canonicalise_reshape(Node& node, Rewriter& rewriter) {
  Value* source = source_of(node);
  if (source == nullptr || !node.output().type().is_static()) return false;
  const Dims& target = *node.output().type().shape;
  if (source->type().shape && differ(product(*source->type().shape), product(target))) return false;
  rewriter.replace(node, rewriter.add(ops::trans_shape, {source}, TargetShapeAttributes{target}));
  return true;
}

}  // namespace

const Pass passes::canonicalise_reshapes = {.name = "canonicalise-reshapes", .rewrite = canonicalise_reshape};

}  // namespace graphmill
