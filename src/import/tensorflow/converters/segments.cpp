// Segment reductions, scatters into tensors, and partitioning and stitching.
#include "import/tensorflow/converters/array_pieces.h"
#include "import/tensorflow/converters/scatter_updates.h"
#include "import/tensorflow/term.h"
#include "ops/common/type_rules.h"
#include "ops/elementwise/binary.h"
#include "ops/indexing/indexing.h"
#include "ops/indexing/scatter.h"
#include "ops/shape/movement.h"

namespace graphmill::tensorflow {
namespace {

template <SegmentReduction reduction, bool is_sorted>
Outputs reduce_segments(NodeContext& node) {
  std::vector<Value*> inputs = node.inputs();
  if (node.input(1)->type().element == ElementType::int16)
    inputs[1] = node.cast(inputs[1], ElementType::int32);
  return {node.add(ops::segment_reduce, inputs, SegmentAttributes{reduction, is_sorted})};
}

template <SegmentReduction reduction>
Outputs reduce_gathered(NodeContext& node) {
  Value* rows = node.add(ops::gather, {node.input(0), non_negative(node, node.input(1))}, AxisAttributes{});
  Value* count = node.input_count() > 3 ? node.input(3) : nullptr;
  return {node.add(ops::segment_reduce, {rows, node.input(2), count}, SegmentAttributes{reduction, true})};
}

Outputs scatter_tuples(NodeContext& node, Combine combine, std::vector<Value*> inputs) {
  const bool skips = node.text("bad_indices_policy", "") == "IGNORE";
  return {node.add(ops::scatter, std::move(inputs), ScatterAttributes{combine, true, skips})};
}

template <Combine combine>
Outputs scatter_into_tensor(NodeContext& node) {
  return scatter_tuples(node, combine, {node.input(0), node.input(1), updates_for(node, combine)});
}

Outputs scatter_into_zeros(NodeContext& node) {
  Value* updates = node.input(1);
  const ElementType type = updates->type().element;
  // Booleans add up as `or` does.
  if (type == ElementType::boolean) updates = node.cast(updates, ElementType::int32);
  Value* zeros = node.add(ops::expand, {node.scalar_like(updates, 0), node.input(2)});
  return {node.cast(scatter_tuples(node, Combine::add, {zeros, node.input(0), updates}).front(), type)};
}

// Sums the weights of each value. An empty list of weights means ones. DenseBincount counts each row of a
// matrix on its own.
Outputs count_bins(NodeContext& node) {
  Value* values = node.input(0);
  const bool has_rows = node.op() == "DenseBincount" && compose::rank_of(values) > 1;
  const auto flat = [&](Value* value) {
    return node.add(ops::reshape, {value, node.integers({-1})}, ReshapeAttributes{});
  };
  values = non_negative(node, flat(values));
  Value* one = node.scalar_like(node.input(2), 1);
  Value* count = node.add(ops::shape_of, {values});
  Value* weights = node.add(ops::expand, {one, count});
  const bool is_binary = node.flag("binary_output");
  if (!is_binary) {
    weights = node.add(ops::concat, {flat(node.input(2)), weights}, AxisAttributes{});
    weights = node.add(ops::slice, {weights, node.integers({0}), count});
  }
  const Term given(node, element_count_value(node, node.input(2)));
  weights = required(
      node, weights,
      given.apply(ops::equal, {given.scalar(0)}).apply(ops::logical_or, {given.apply(ops::equal, {count})}),
      "there must be a weight for each value, or none");
  Value* shape = node.cast(flat(node.input(1)), ElementType::int64);
  if (has_rows) {
    require_rank(node.input(0)->type(), 2, "the values");
    const Term rows(node, indices_below(node, length_on(node, node.input(0), 0)));
    const Term row_of_each(node, flat(spread_like(node, rows.unsqueeze({1}), node.input(0))));
    values =
        row_of_each.unsqueeze({1}).concat({Term(node, values).cast(ElementType::int64).unsqueeze({1})}, 1);
    shape = rows.shape().concat({shape});
  }
  Value* bins = node.add(ops::expand, {node.scalar_like(one, 0), shape});
  return {node.add(ops::scatter, {bins, values, weights},
                   ScatterAttributes{.combine = is_binary ? Combine::replace : Combine::add,
                                     .has_tuples = has_rows,
                                     .skips_bad_indices = true})};
}

Outputs partition(NodeContext& node) {
  return node.add_all(ops::partition, node.inputs(), PartitionAttributes{node.integer("num_partitions")});
}

}  // namespace

void add_segment_converters(ConverterTable& table) {
  using enum SegmentReduction;
  table["SegmentSum"] = {reduce_segments<sum, true>};
  table["SegmentProd"] = {reduce_segments<product, true>};
  table["SegmentMin"] = {reduce_segments<min, true>};
  table["SegmentMax"] = {reduce_segments<max, true>};
  table["SegmentMean"] = {reduce_segments<mean, true>};
  table["UnsortedSegmentSum"] = {reduce_segments<sum, false>};
  table["UnsortedSegmentProd"] = {reduce_segments<product, false>};
  table["UnsortedSegmentMin"] = {reduce_segments<min, false>};
  table["UnsortedSegmentMax"] = {reduce_segments<max, false>};
  table["SparseSegmentSum"] = table["SparseSegmentSumWithNumSegments"] = {reduce_gathered<sum>};
  table["SparseSegmentMean"] = table["SparseSegmentMeanWithNumSegments"] = {reduce_gathered<mean>};
  table["SparseSegmentSqrtN"] = table["SparseSegmentSqrtNWithNumSegments"] = {reduce_gathered<sqrt_n>};

  table["ScatterNd"] = {scatter_into_zeros};
  table["TensorScatterUpdate"] = {scatter_into_tensor<Combine::replace>};
  table["TensorScatterAdd"] = {scatter_into_tensor<Combine::add>};
  table["TensorScatterSub"] = {scatter_into_tensor<Combine::sub>};
  table["TensorScatterMin"] = {scatter_into_tensor<Combine::min>};
  table["TensorScatterMax"] = {scatter_into_tensor<Combine::max>};

  table["Bincount"] = table["DenseBincount"] = {count_bins};
  table["DynamicPartition"] = {partition, "outputs*num_partitions"};
  table["DynamicStitch"] = table["ParallelDynamicStitch"] = {direct<ops::stitch>};
}

}  // namespace graphmill::tensorflow
