// Segment reductions, scatters into tensors, and partitioning and stitching.
#include "import/tensorflow/converters/requirements.h"
#include "import/tensorflow/converters/scatter_updates.h"
#include "import/tensorflow/node_context.h"
#include "ops/common/type_rules.h"
#include "ops/indexing/scatter.h"
#include "ops/shape/shape.h"

namespace graphmill::tensorflow {
namespace {

template <SegmentReduction reduction, bool is_sorted>
Outputs reduce_segments(NodeContext& node) {
  std::vector<Value*> inputs = node.inputs();
  if (node.input(1).element() == ElementType::int16) inputs[1] = node.input(1).cast(ElementType::int32);
  return {node.add(ops::segment_reduce, inputs,
                   SegmentAttributes{.reduction = reduction, .is_sorted = is_sorted})};
}

template <SegmentReduction reduction>
Outputs reduce_gathered(NodeContext& node) {
  const Term rows = node.input(0).gather(non_negative(node.input(1)));
  const Term count = node.input_count() > 3 ? node.input(3) : nullptr;
  return {node.add(ops::segment_reduce, {rows, node.input(2), count},
                   SegmentAttributes{.reduction = reduction, .is_sorted = true})};
}

Outputs scatter_tuples(NodeContext& node, Combine combine, std::vector<Value*> inputs) {
  const bool skips = node.text("bad_indices_policy", "") == "IGNORE";
  return {node.add(ops::scatter, std::move(inputs),
                   ScatterAttributes{.combine = combine, .has_tuples = true, .skips_bad_indices = skips})};
}

template <Combine combine>
Outputs scatter_into_tensor(NodeContext& node) {
  return scatter_tuples(node, combine, {node.input(0), node.input(1), updates_for(node, combine)});
}

Outputs scatter_into_zeros(NodeContext& node) {
  Term updates = node.input(1);
  const ElementType type = updates.element();
  // Booleans add up as `or` does.
  if (type == ElementType::boolean) updates = updates.cast(ElementType::int32);
  const Term zeros = updates.scalar(0).expand(node.input(2));
  return {node.term(scatter_tuples(node, Combine::add, {zeros, node.input(0), updates}).front()).cast(type)};
}

// Sums the weights of each value. An empty list of weights means ones. DenseBincount counts each row of a
// matrix on its own.
Outputs count_bins(NodeContext& node) {
  Term values = node.input(0);
  const bool has_rows = node.op() == "DenseBincount" && values.rank() > 1;
  const auto flat = [&](Term value) {
    return node.add(ops::reshape, {value, node.vector({-1})}, ReshapeAttributes{});
  };
  values = non_negative(flat(values));
  const Term one = node.input(2).scalar(1);
  const Term count = values.shape();
  const bool is_binary = node.flag("binary_output");
  const std::optional<Shape> weight_shape = node.input(2)->type().constant_shape();
  const bool counts_ones = is_binary || (weight_shape && element_count(*weight_shape) == 0);
  Term weights = counts_ones ? one : concat({flat(node.input(2)), one.expand(count)}).slice({0}, count);
  const Term given = node.input(2).element_count();
  weights = required(weights, equal(given, 0) | equal(given, count),
                     "there must be a weight for each value, or none");
  Term shape = flat(node.input(1)).cast(ElementType::int64);
  if (has_rows) {
    require_rank(node.input(0)->type(), 2, "the values");
    const Term rows = indices_below(node.input(0).length(0));
    const Term row_of_each = flat(rows.unsqueeze({1}).expand(node.input(0).shape()));
    values = concat({row_of_each.unsqueeze({1}), values.cast(ElementType::int64).unsqueeze({1})}, 1);
    shape = concat({rows.shape(), shape});
  }
  const Term bins = one.scalar(0).expand(shape);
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
