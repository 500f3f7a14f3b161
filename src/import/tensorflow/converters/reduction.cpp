// Ops that combine or rank the elements along axes.
#include "ops/reduction/reduction.h"

#include <algorithm>

#include "import/tensorflow/converters/requirements.h"
#include "import/tensorflow/node_context.h"
#include "ops/common/float_limits.h"
#include "ops/control/requirements.h"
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

Term reduce_listed(NodeContext& node, Reduction reduction, Term x) {
  const Term axes = node.input(1).flattened();
  const Term result =
      node.add(ops::reduce, {x, axes},
               ReduceAttributes{
                   .reduction = reduction, .keep_dims = node.flag("keep_dims"), .empty_means_all = false});
  if (are_surely_distinct(node.input(1), x->type())) return result;
  const Term rank = max(x.axis_count(), 1);
  const Term distinct = node.add(ops::unique, {floor_mod(axes.cast(ElementType::int64), rank)});
  return required(result, equal(distinct.length(0), axes.length(0)), "an axis is listed twice");
}

template <Reduction reduction>
Outputs reduce(NodeContext& node) {
  return {reduce_listed(node, reduction, node.input(0))};
}

Outputs euclidean_norm(NodeContext& node) {
  const Term squares = square(node.input(0));
  const Term sum = reduce_listed(node, Reduction::sum, squares);
  const ElementType type = sum.element();
  return {sqrt(is_integer(type) ? sum.cast(ElementType::float64) : sum).cast(type)};
}

template <bool largest>
Outputs arg_reduce(NodeContext& node) {
  const ArgReduceAttributes attributes = {
      .axis = node.required_integer(1, "the axis"), .largest = largest, .keep_dims = false};
  Term x = node.input(0);
  if (x.element() == ElementType::boolean) x = x.cast(ElementType::uint8);
  // TensorFlow starts from the first place and the worst finite number, and moves on only to what beats that.
  if (const ElementType type = x.element(); is_float(type)) {
    const Term worst = x.scalar(largest ? -largest_finite(type) : largest_finite(type));
    x = where((largest ? worst : x) < (largest ? x : worst), x, worst);
  }
  return {node.add(ops::arg_reduce, {x}, attributes).cast(node.type("output_type", ElementType::int64))};
}

template <const Op& op>
Outputs scan(NodeContext& node) {
  return {node.add(op, node.inputs(),
                   CumSumAttributes{.exclusive = node.flag("exclusive"), .reverse = node.flag("reverse")})};
}

// An attribute in the first version of an op, and the input after `others` in the second.
Term k_of(NodeContext& node, int others) {
  return node.input_count() > others ? node.input(others).cast(ElementType::int64)
                                     : node.scalar(node.integer("k"));
}

Outputs top_k(NodeContext& node) {
  const Term values = node.add(ops::top_k, {node.input(0), k_of(node, 1)});
  return {values, values.output(1).cast(node.type("index_type", ElementType::int32))};
}

// False where the target is out of range, or a prediction is not finite.
Outputs in_top_k(NodeContext& node) {
  const Term predictions = node.input(0);
  const Term targets = node.input(1).cast(ElementType::int64);
  const Term last = predictions.length(1) - 1;
  const Term clamped = max(min(targets, last), 0);
  const Term predicted =
      node.add(ops::gather_elements, {predictions, clamped.unsqueeze({1})}, AxisAttributes{1});
  // A prediction that is not finite makes the count NaN, so one pass finds that too.
  const Term is_better = (predicted < predictions).cast(predictions.element()) + (predictions * 0);
  const Term count = is_better.reduce(Reduction::sum, {1});
  return {equal(clamped, targets) & (count < k_of(node, 2).cast(count.element()))};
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
