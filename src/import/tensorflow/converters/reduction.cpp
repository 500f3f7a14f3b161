// Ops that combine or rank the elements along axes.
#include "ops/reduction.h"

#include "import/tensorflow/converters/array_pieces.h"
#include "ops/binary.h"
#include "ops/indexing.h"
#include "ops/special_functions.h"
#include "ops/unary.h"

namespace graphmill::tensorflow {
namespace {

Value* reduce_listed(NodeContext& node, Reduction reduction, Value* x) {
  return node.add(ops::reduce, {x, flattened(node, node.input(1))},
                  ReduceAttributes{
                      .reduction = reduction, .keep_dims = node.flag("keep_dims"), .empty_means_all = false});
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
