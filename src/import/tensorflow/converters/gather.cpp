// Ops that pick elements by index, or find the indices of elements.
#include <algorithm>

#include "import/tensorflow/converters/array_pieces.h"
#include "import/tensorflow/term.h"
#include "ops/common/type_rules.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/indexing/indexing.h"
#include "ops/indexing/search.h"
#include "ops/shape/movement.h"

namespace graphmill::tensorflow {
namespace {

// Swaps the axes [first, middle) with [middle, end).
Value* swap_axis_runs(NodeContext& node, Value* x, int64_t first, int64_t middle, int64_t end) {
  if (first == middle || middle == end) return x;
  Shape permutation = compose::counting(0, compose::rank_of(x));
  std::rotate(permutation.begin() + first, permutation.begin() + middle, permutation.begin() + end);
  return compose::transpose(node, x, permutation);
}

Value* checked_indices(NodeContext& node, Value* indices) {
  require_integer(indices->type(), "the indices");
  const bool is_narrow = size_of(indices->type().element) < sizeof(int32_t);
  return non_negative(node, is_narrow ? node.cast(indices, ElementType::int32) : indices);
}

// The first `batch_axes` axes of x and of the indices go together.
Value* gather(NodeContext& node, Value* x, Value* indices, int64_t axis, int64_t batch_axes) {
  indices = checked_indices(node, indices);
  if (batch_axes < 0) batch_axes = normalise_axis(batch_axes, compose::rank_of(indices));
  if (batch_axes == 0) return node.add(ops::gather, {x, indices}, AxisAttributes{axis});
  const auto gather_after_batch = [&](Value* source) {
    return node.add(ops::gather_nd, {source, with_axis(node, indices, -1)}, GatherNdAttributes{batch_axes});
  };
  if (axis == batch_axes) return gather_after_batch(x);
  axis = normalise_axis(axis, compose::rank_of(x));
  if (axis < batch_axes) fail(ErrorKind::bad_model, "axis {} is one of the {} batch axes", axis, batch_axes);
  const int index_rank = compose::rank_of(indices);
  Value* picked = gather_after_batch(swap_axis_runs(node, x, batch_axes, axis, axis + 1));
  return swap_axis_runs(node, picked, batch_axes, index_rank, index_rank + axis - batch_axes);
}

Outputs gather_rows(NodeContext& node) {
  return {gather(node, node.input(0), node.input(1), 0, 0)};
}

Outputs gather_along_axis(NodeContext& node) {
  return {gather(node, node.input(0), node.input(1), required_integer(node, 2, "the axis"),
                 node.integer("batch_dims", 0))};
}

// A tuple that is out of range gives zeros.
Value* gather_tuples_or_zeros(NodeContext& node, Value* x, const Term& indices) {
  const Term limits = Term(node, x).shape().slice(node.integers({0}), indices.sizes({-1}), {0});
  const Term is_inside =
      indices.scalar(0).apply(ops::less_or_equal, {indices}).apply(ops::logical_and, {indices < limits});
  Value* picked = node.add(ops::gather_nd, {x, is_inside.choose(indices, indices.scalar(0))});
  Value* is_valid = aligned_to_front(node, is_inside.reduce(Reduction::min, {-1}), picked);
  return node.add(ops::where, {is_valid, picked, zero_like(node, x)});
}

Outputs gather_tuples(NodeContext& node) {
  if (node.text("bad_indices_policy", "") == "IGNORE")
    return {gather_tuples_or_zeros(node, node.input(0), Term::input(node, 1).cast(ElementType::int64))};
  return {node.add(ops::gather_nd, {node.input(0), checked_indices(node, node.input(1))})};
}

Outputs one_hot(NodeContext& node) {
  Value* indices = node.cast(node.input(0), ElementType::int64);
  Value* depth = node.cast(node.input(1), ElementType::int64);
  // Ours would count a negative index from the end.
  Value* is_negative = node.add(ops::less, {indices, integer_scalar(node, 0)});
  Value* places = node.add(ops::where, {is_negative, depth, indices});
  Value* values = node.add(ops::concat, {flattened(node, node.input(3)), flattened(node, node.input(2))});
  return {node.add(ops::one_hot, {places, depth, values}, AxisAttributes{node.integer("axis", -1)})};
}

Outputs where(NodeContext& node) {
  return {compose::transpose(node, node.add(ops::non_zero, {node.input(0)}), {1, 0})};
}

// UniqueSlices takes NaN to equal NaN and TensorFlow does not, so each NaN is paired with its position.
Outputs find_unique_slices(NodeContext& node, Term x, int64_t axis) {
  if (!is_float(x.element()))
    return node.add_all(ops::unique_slices, {x}, UniqueSlicesAttributes{axis, false});
  x = x.cast(ElementType::float64).unsqueeze({-1});
  const Term positions = Term(node, indices_below(node, element_count_value(node, x))).reshape({x.shape()});
  const Term marks = x.apply(ops::is_nan).choose(positions.cast(x.element()), x.scalar(0));
  return node.add_all(
      ops::unique_slices, {x.concat({marks}, -1)},
      UniqueSlicesAttributes{axis < 0 ? std::max<int64_t>(axis, -largest_symbol_value) - 1 : axis, false});
}

template <bool with_counts>
Outputs unique(NodeContext& node) {
  const Term x = Term::input(node, 0);
  const Shape axes = node.input_count() > 1 ? node.required_integers(1, "the axis") : Shape();
  if (axes.size() > 1) fail(ErrorKind::bad_model, "there can be only one axis, not {}", to_string(axes));
  int64_t axis = axes.empty() ? 0 : axes.front();
  if (const TensorType& type = node.input(0)->type(); type.shape) axis = normalise_axis(axis, type.rank());
  const Outputs found = axes.empty() ? node.add_all(ops::unique, {x}) : find_unique_slices(node, x, axis);
  const ElementType index_type = node.type("out_idx", ElementType::int32);
  Outputs outputs = {x.apply(ops::gather, {found[0]}, AxisAttributes{axis}), node.cast(found[1], index_type)};
  if (with_counts) outputs.push_back(node.cast(found[2], index_type));
  return outputs;
}

Outputs list_diff(NodeContext& node) {
  Value* positions = node.add(ops::difference, node.inputs());
  return {node.add(ops::gather, {node.input(0), positions}),
          node.cast(positions, node.type("out_idx", ElementType::int32))};
}

template <bool after_equals>
Outputs search_sorted(NodeContext& node) {
  Value* places = node.add(ops::search_sorted, node.inputs(), SearchSortedAttributes{after_equals});
  return {node.cast(places, node.type("out_type", ElementType::int32))};
}

Outputs bucketize(NodeContext& node) {
  const std::vector<float>& listed = node.list("boundaries").reals;
  if (!std::ranges::is_sorted(listed)) fail(ErrorKind::bad_model, "the boundaries must be sorted");
  Value* x = node.input(0);
  const ElementType compared =
      x->type().element == ElementType::float64 ? ElementType::float64 : ElementType::float32;
  Value* boundaries =
      node.constant(Tensor::from_doubles(compared, {1, std::ssize(listed)}, {listed.begin(), listed.end()}));
  Value* row = with_axis(node, flattened(node, node.cast(x, compared)), 0);
  Value* buckets =
      node.add(ops::search_sorted, {boundaries, row}, SearchSortedAttributes{.after_equals = true});
  return {compose::reshape(node, node.cast(buckets, ElementType::int32), {node.add(ops::shape_of, {x})})};
}

}  // namespace

void add_gather_converters(ConverterTable& table) {
  table.insert({
      {"Bucketize", {bucketize}},
      {"Gather", {gather_rows}},
      {"GatherNd", {gather_tuples}},
      {"GatherV2", {gather_along_axis}},
      {"ListDiff", {list_diff, "out idx"}},
      {"LowerBound", {search_sorted<false>}},
      {"OneHot", {one_hot}},
      {"Unique", {unique<false>, "y idx"}},
      {"UniqueV2", {unique<false>, "y idx"}},
      {"UniqueWithCounts", {unique<true>, "y idx count"}},
      {"UniqueWithCountsV2", {unique<true>, "y idx count"}},
      {"UpperBound", {search_sorted<true>}},
      {"Where", {where}},
  });
}

}  // namespace graphmill::tensorflow
