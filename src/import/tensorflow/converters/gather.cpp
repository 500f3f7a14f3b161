// Ops that pick elements by index, or find the indices of elements.
#include <algorithm>

#include "import/tensorflow/converters/requirements.h"
#include "import/tensorflow/node_context.h"
#include "ops/common/type_rules.h"
#include "ops/compose/with_rank.h"
#include "ops/indexing/indexing.h"
#include "ops/indexing/search.h"
#include "ops/shape/movement.h"

namespace graphmill::tensorflow {
namespace {

// Swaps the axes [first, middle) with [middle, end).
Term swap_axis_runs(Term x, int64_t first, int64_t middle, int64_t end) {
  if (first == middle || middle == end) return x;
  Shape permutation = counting(0, x.rank());
  std::rotate(permutation.begin() + first, permutation.begin() + middle, permutation.begin() + end);
  return x.transpose(permutation);
}

Term checked_indices(Term indices) {
  require_integer(indices->type(), "the indices");
  const bool is_narrow = size_of(indices.element()) < sizeof(int32_t);
  return non_negative(is_narrow ? indices.cast(ElementType::int32) : indices);
}

// The first `batch_axes` axes of x and of the indices go together.
Term gather(NodeContext& node, Term x, Term indices, int64_t axis, int64_t batch_axes) {
  indices = checked_indices(indices);
  if (batch_axes < 0) batch_axes = normalise_axis(batch_axes, indices.rank());
  if (batch_axes == 0) return x.gather(indices, axis);
  const auto gather_after_batch = [&](Term source) {
    return node.add(ops::gather_nd, {source, indices.unsqueeze({-1})}, GatherNdAttributes{batch_axes});
  };
  if (axis == batch_axes) return gather_after_batch(x);
  axis = normalise_axis(axis, x.rank());
  if (axis < batch_axes) fail(ErrorKind::bad_model, "axis {} is one of the {} batch axes", axis, batch_axes);
  const int index_rank = indices.rank();
  const Term picked = gather_after_batch(swap_axis_runs(x, batch_axes, axis, axis + 1));
  return swap_axis_runs(picked, batch_axes, index_rank, index_rank + axis - batch_axes);
}

Outputs gather_rows(NodeContext& node) {
  return {gather(node, node.input(0), node.input(1), 0, 0)};
}

Outputs gather_along_axis(NodeContext& node) {
  return {gather(node, node.input(0), node.input(1), node.required_integer(2, "the axis"),
                 node.integer("batch_dims", 0))};
}

// A tuple that is out of range gives zeros.
Term gather_tuples_or_zeros(NodeContext& node, Term x, Term indices) {
  const Term limits = x.shape().slice({0}, indices.size(-1), {0});
  const Term is_inside = (indices >= 0) & (indices < limits);
  const Term picked = node.add(ops::gather_nd, {x, where(is_inside, indices, 0)});
  const Term is_valid = is_inside.reduce(Reduction::min, {-1}).aligned_to_front(picked);
  return where(is_valid, picked, x.zero());
}

Outputs gather_tuples(NodeContext& node) {
  if (node.text("bad_indices_policy", "") == "IGNORE")
    return {gather_tuples_or_zeros(node, node.input(0), node.input(1).cast(ElementType::int64))};
  return {node.add(ops::gather_nd, {node.input(0), checked_indices(node.input(1))})};
}

Outputs one_hot(NodeContext& node) {
  const Term indices = node.input(0).cast(ElementType::int64);
  const Term depth = node.input(1).cast(ElementType::int64);
  // Ours would count a negative index from the end.
  const Term places = where(indices < 0, depth, indices);
  const Term values = concat({node.input(3).flattened(), node.input(2).flattened()});
  return {node.add(ops::one_hot, {places, depth, values}, AxisAttributes{node.integer("axis", -1)})};
}

Outputs true_places(NodeContext& node) {
  return {node.add(ops::non_zero, {node.input(0)}).transpose({1, 0})};
}

template <bool with_counts>
Outputs unique(NodeContext& node) {
  const Term x = node.input(0);
  const Shape axes = node.input_count() > 1 ? node.required_integers(1, "the axis") : Shape();
  if (axes.size() > 1) fail(ErrorKind::bad_model, "there can be only one axis, not {}", to_string(axes));
  int64_t axis = axes.empty() ? 0 : axes.front();
  if (const TensorType& type = node.input(0)->type(); type.shape) axis = normalise_axis(axis, type.rank());
  const Outputs found = node.add_all(ops::unique, {axes.empty() ? with_rank(x, 1, "the input") : x},
                                     UniqueAttributes{.axis = axis});
  const ElementType index_type = node.type("out_idx", ElementType::int32);
  Outputs outputs = {x.gather(node.term(found[0]), axis), node.term(found[1]).cast(index_type)};
  if (with_counts) outputs.push_back(node.term(found[2]).cast(index_type));
  return outputs;
}

Outputs list_diff(NodeContext& node) {
  const Term positions = node.add(ops::difference, node.inputs());
  return {node.input(0).gather(positions), positions.cast(node.type("out_idx", ElementType::int32))};
}

template <bool after_equals>
Outputs search_sorted(NodeContext& node) {
  const Term places =
      with_rank(node.input(0), 2, "the sorted rows")
          .apply(ops::search_sorted, {node.input(1)}, SearchSortedAttributes{.after_equals = after_equals});
  return {places.cast(node.type("out_type", ElementType::int32))};
}

Outputs bucketize(NodeContext& node) {
  const std::vector<float>& listed = node.list("boundaries").reals;
  if (!std::ranges::is_sorted(listed)) fail(ErrorKind::bad_model, "the boundaries must be sorted");
  const Term x = node.input(0);
  const ElementType compared =
      x.element() == ElementType::float64 ? ElementType::float64 : ElementType::float32;
  const Term boundaries =
      node.constant(Tensor::from_doubles(compared, {1, std::ssize(listed)}, {listed.begin(), listed.end()}));
  const Term row = x.cast(compared).flattened().unsqueeze({0});
  const Term buckets =
      node.add(ops::search_sorted, {boundaries, row}, SearchSortedAttributes{.after_equals = true});
  return {buckets.cast(ElementType::int32).reshape({x.shape()})};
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
      {"Where", {true_places}},
  });
}

}  // namespace graphmill::tensorflow
