// Ops that combine or rank the elements along axes.
#include "ops/reduction/reduction.h"

#include <algorithm>

#include "import/tensorflow/converters/array_pieces.h"
#include "ops/common/float_limits.h"
#include "ops/control/requirements.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/special_functions.h"
#include "ops/elementwise/unary.h"
#include "ops/indexing/indexing.h"
#include "ops/indexing/search.h"
#include "ops/shape/axis_lists.h"
#include "ops/shape/shape.h"

namespace graphmill::tensorflow {
namespace {

// True for the axes of ordinary graphs, which so need no check while they run.
bool are_surely_distinct(const Value* axes, const TensorType& x) {
  if (std::optional<Shape> known = axes->type().constant_contents()) {
    const auto from_end = std::ranges::count_if(*known, [](int64_t axis) { return axis < 0; });
    if (!x.shape && from_end > 0 && from_end < std::ssize(*known)) return false;
    for (int64_t& axis : *known) axis += axis < 0 && x.shape ? x.rank() : 0;
    std::ranges::sort(*known);
    return std::ranges::adjacent_find(*known) == known->end();
  }
  const std::optional<Shape> shape = axes->type().constant_shape();
  if (shape && element_count(*shape) < 2) return true;
  while (axes->producer().is(ops::cast) || axes->producer().is(ops::require) ||
         axes->producer().is(ops::identity))
    axes = &axes->producer().input(0);
  return axes->producer().is(ops::range) || axes->producer().is(ops::broadcast_axes);
}

Value* reduce_listed(NodeContext& node, Reduction reduction, Value* x) {
  Value* axes = flattened(node, node.input(1));
  Value* result =
      node.add(ops::reduce, {x, axes},
               ReduceAttributes{
                   .reduction = reduction, .keep_dims = node.flag("keep_dims"), .empty_means_all = false});
  if (are_surely_distinct(node.input(1), x->type())) return result;
  Value* rank = node.add(ops::max, {rank_value(node, x), integer_scalar(node, 1)});
  Value* distinct =
      node.add(ops::unique, {node.add(ops::floor_mod, {node.cast(axes, ElementType::int64), rank})});
  return required(node, result,
                  node.add(ops::equal, {length_on(node, distinct, 0), length_on(node, axes, 0)}),
                  "an axis is listed twice");
}

template <Reduction reduction>
Outputs reduce(NodeContext& node) {
  return {reduce_listed(node, reduction, node.input(0))};
}

Outputs euclidean_norm(NodeContext& node) {
  Value* squares = node.add(ops::mul, {node.input(0), node.input(0)});
  Value* sum = reduce_listed(node, Reduction::sum, squares);
  const ElementType type = sum->type().element;
  return {
      node.cast(node.add(ops::sqrt, {is_integer(type) ? node.cast(sum, ElementType::float64) : sum}), type)};
}

template <bool largest>
Outputs arg_reduce(NodeContext& node) {
  const ArgReduceAttributes attributes = {
      .axis = required_integer(node, 1, "the axis"), .largest = largest, .keep_dims = false};
  Value* x = node.input(0);
  if (x->type().element == ElementType::boolean) x = node.cast(x, ElementType::uint8);
  // TensorFlow starts from the first place and the worst finite number, and moves on only to what beats that.
  if (const ElementType type = x->type().element; is_float(type)) {
    Value* worst = node.scalar_like(x, largest ? -largest_finite(type) : largest_finite(type));
    x = node.add(ops::where, {node.add(ops::less, {largest ? worst : x, largest ? x : worst}), x, worst});
  }
  return {
      node.cast(node.add(ops::arg_reduce, {x}, attributes), node.type("output_type", ElementType::int64))};
}

template <const Op& op>
Outputs scan(NodeContext& node) {
  return {node.add(op, node.inputs(), CumSumAttributes{node.flag("exclusive"), node.flag("reverse")})};
}

// An attribute in the first version of an op, and the input after `others` in the second.
Value* k_of(NodeContext& node, int others) {
  return node.input_count() > others ? node.cast(node.input(others), ElementType::int64)
                                     : integer_scalar(node, node.integer("k"));
}

Outputs top_k(NodeContext& node) {
  const Outputs found = node.add_all(ops::top_k, {node.input(0), k_of(node, 1)});
  return {found[0], node.cast(found[1], node.type("index_type", ElementType::int32))};
}

// False where the target is out of range, or a prediction is not finite.
Outputs in_top_k(NodeContext& node) {
  Value* predictions = node.input(0);
  Value* targets = node.cast(node.input(1), ElementType::int64);
  const auto over_classes = [&](Reduction reduction, Value* x) {
    return node.add(ops::reduce, {x, node.integers({1})},
                    ReduceAttributes{.reduction = reduction, .keep_dims = false});
  };
  Value* last = node.add(ops::sub, {length_on(node, predictions, 1), integer_scalar(node, 1)});
  Value* clamped = node.add(ops::max, {node.add(ops::min, {targets, last}), integer_scalar(node, 0)});
  Value* predicted =
      node.add(ops::gather_elements, {predictions, with_axis(node, clamped, 1)}, AxisAttributes{1});
  Value* is_better = node.cast(node.add(ops::less, {predicted, predictions}), ElementType::int64);
  Value* is_high = node.add(ops::less, {over_classes(Reduction::sum, is_better), k_of(node, 2)});
  Value* infinity = node.scalar_like(predictions, std::numeric_limits<double>::infinity());
  Value* is_finite =
      over_classes(Reduction::min, node.add(ops::less, {node.add(ops::abs, {predictions}), infinity}));
  Value* is_valid = node.add(ops::logical_and, {is_finite, node.add(ops::equal, {clamped, targets})});
  return {node.add(ops::logical_and, {is_valid, is_high})};
}

}  // namespace

void add_reduction_converters(ConverterTable& table) {
  table.insert({
      {"All", {reduce<Reduction::min>}},
      {"Any", {reduce<Reduction::max>}},
      {"ArgMax", {arg_reduce<true>}},
      {"ArgMin", {arg_reduce<false>}},
      {"Cumprod", {scan<ops::cum_product>}},
      {"Cumsum", {scan<ops::cum_sum>}},
      {"EuclideanNorm", {euclidean_norm}},
      {"InTopK", {in_top_k}},
      {"InTopKV2", {in_top_k}},
      {"Max", {reduce<Reduction::max>}},
      {"Mean", {reduce<Reduction::mean>}},
      {"Min", {reduce<Reduction::min>}},
      {"Prod", {reduce<Reduction::product>}},
      {"Sum", {reduce<Reduction::sum>}},
      {"TopK", {top_k, "values indices"}},
      {"TopKV2", {top_k, "values indices"}},
  });
}

}  // namespace graphmill::tensorflow
