// The gradient of a broadcast operand is a sum over the axes that BroadcastAxes lists. Where a symbol may be
// 1, that list has no known length, and every step after it would be late. But summing over an axis of size 1
// changes nothing, so only the operand's shape matters.
#include "ops/common/size_rules.h"
#include "ops/compose/rewrite_composer.h"
#include "ops/elementwise/unary.h"
#include "ops/nn/gradients.h"
#include "ops/reduction/reduction.h"
#include "ops/shape/axis_lists.h"
#include "ops/shape/shape.h"
#include "passes/common/matching.h"
#include "passes/pass.h"

namespace graphmill {
namespace {

struct Shapes {
  Dims operand;
  Dims other;
};

std::optional<Shapes> shapes_behind(const Value& axes) {
  const Value* list = &axes;
  if (const Node* cast = bypassable_producer(axes, ops::cast);
      cast != nullptr && is_signed_integer(axes.type().element))
    list = &cast->input(0);
  const Node* node = bypassable_producer(*list, ops::broadcast_axes);
  if (node == nullptr) return std::nullopt;
  const int side = list == &node->output(0) ? 0 : 1;
  const std::optional<Dims>& operand = node->input(side).type().contents;
  const std::optional<Dims>& other = node->input(1 - side).type().contents;
  if (!operand || !other || !all_known(*operand)) return std::nullopt;
  return Shapes{*operand, *other};
}

// Whether only the order of the value's elements counts, and not its shape.
bool is_only_reshaped(const Value& value) {
  const Node* next = value.sole_consumer();
  if (next == nullptr || &next->input(0) != &value) return false;
  const Op& op = next->op();
  return next->is(ops::trans_shape) ||
         (op.is_view && !op.is_pass_through && op.has_listed_shape != nullptr && op.has_listed_shape(*next));
}

// Gives both shapes the gradient's rank. False unless the gradient has their sizes.
bool align(Shapes& shapes, const Dims& gradient) {
  if (std::max(shapes.operand.size(), shapes.other.size()) != gradient.size()) return false;
  for (Dims* shape : {&shapes.operand, &shapes.other})
    shape->insert(shape->begin(), gradient.size() - shape->size(), 1);
  for (size_t axis = 0; axis < gradient.size(); ++axis) {
    const Dim& size = gradient[axis];
    const Dim& operand = shapes.operand[axis];
    const Dim& other = shapes.other[axis];
    if (size != operand && (size != other || size == 1) && size != broadcast(operand, other)) return false;
  }
  return true;
}

// Unset where the axes depend on the symbols.
std::optional<Shape> summed_axes(const Dims& gradient, const Dims& operand) {
  Shape axes;
  for (size_t axis = 0; axis < gradient.size(); ++axis) {
    if (operand[axis] == gradient[axis]) continue;
    if (operand[axis] != 1) return std::nullopt;
    axes.push_back(static_cast<int64_t>(axis));
  }
  return axes;
}

bool resolve_broadcast_sum(Node& sum, Rewriter& rewriter) {
  if (!sum.is(ops::reduce) || !sum.has_input(1)) return false;
  const auto& attributes = sum.attributes<ReduceAttributes>();
  Value& gradient = sum.input(0);
  if (attributes.reduction != Reduction::sum || attributes.empty_means_all) return false;
  if (!is_float(gradient.type().element) || !gradient.type().shape) return false;
  if (!attributes.keep_dims && !is_only_reshaped(sum.output())) return false;
  std::optional<Shapes> shapes = shapes_behind(sum.input(1));
  if (!shapes || !align(*shapes, *gradient.type().shape)) return false;

  const Dims& operand = shapes->operand;
  const std::optional<Shape> axes = summed_axes(*gradient.type().shape, operand);
  if (!axes) {
    Value& shape = rewriter.add(ops::shape_value, {},
                                ShapeValueAttributes{ElementType::int64, {std::ssize(operand)}, operand});
    rewriter.replace(sum, rewriter.add(ops::sum_to_shape, {&gradient, &shape}));
  } else if (axes->empty()) {
    rewriter.replace(sum, gradient);
  } else {
    compose::RewriteComposer composer(rewriter);
    rewriter.replace(sum, *composer.add(ops::reduce, {&gradient, composer.vector(*axes)}));
  }
  return true;
}

}  // namespace

const Pass passes::resolve_broadcast_sums = {.name = "resolve-broadcast-sums",
                                             .rewrite = resolve_broadcast_sum};

}  // namespace graphmill
