// A StridedSlice with fixed bounds becomes a Slice and a change of shape, which later passes understand.
#include <limits>

#include "ops/compose/rewrite_composer.h"
#include "ops/shape/movement.h"
#include "ops/shape/strided_slice.h"
#include "passes/pass.h"

namespace graphmill {
namespace {

struct Bounds {
  Shape starts;
  Shape ends;
  Shape axes;
  Shape steps;
};

// Axes that stay whole are left out, so their sizes may be symbolic.
std::optional<Bounds> fixed_bounds(const SlicePlan& plan, const Dims& shape) {
  Bounds bounds;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto& [start, count, step] = plan.axes[axis];
    if (start == 0 && step == 1 && count == shape[axis]) continue;
    if (!start.is_constant() || !count.is_constant() || count == 0) return std::nullopt;
    const int64_t end = start.value() + (count.value() * step.value());
    bounds.starts.push_back(start.value());
    bounds.ends.push_back(end < 0 ? std::numeric_limits<int64_t>::min() : end);
    bounds.axes.push_back(static_cast<int64_t>(axis));
    bounds.steps.push_back(step.value());
  }
  return bounds;
}

bool lower(Node& node, Rewriter& rewriter) {
  if (!node.is(ops::strided_slice) || !node.output().type().is_static()) return false;
  Value* value = &node.input(0);
  const std::optional<Dims>& begins = node.input(1).type().contents;
  const std::optional<Dims>& ends = node.input(2).type().contents;
  const std::optional<Dims>& steps = node.input(3).type().contents;
  if (!value->type().shape || !begins || !ends || !steps) return false;
  const Dims& shape = *value->type().shape;
  const SlicePlan plan =
      plan_strided_slice(shape, *begins, *ends, *steps, node.attributes<StridedSliceAttributes>());
  const std::optional<Bounds> bounds = fixed_bounds(plan, shape);
  // Slice would clamp an index that has to be an error.
  if (!bounds || !plan.is_safe) return false;
  compose::RewriteComposer composer(rewriter);
  if (!bounds->axes.empty())
    value = composer.term(value).slice(bounds->starts, bounds->ends, bounds->axes, bounds->steps);
  if (!same_type(value->type(), node.output().type())) {
    value = &rewriter.add(ops::trans_shape, {value}, TargetShapeAttributes{*node.output().type().shape});
  }
  rewriter.replace(node, *value);
  return true;
}

}  // namespace

const Pass passes::lower_strided_slice = {.name = "lower-strided-slice", .rewrite = lower};

}  // namespace graphmill
