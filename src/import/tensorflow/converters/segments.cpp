// Segment reductions, scatters into tensors, and partitioning and stitching.
#include "import/tensorflow/node_context.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/scatter.h"

namespace graphmill::tensorflow {
namespace {

template <SegmentReduction reduction, bool is_sorted>
Outputs reduce(NodeContext& node) {
  return {node.add(ops::segment_reduce, node.inputs(), SegmentAttributes{reduction, is_sorted})};
}

template <SegmentReduction reduction>
Outputs reduce_gathered(NodeContext& node) {
  Value* rows = node.add(ops::gather, node.inputs(0, 2), AxisAttributes{});
  Value* count = node.input_count() > 3 ? node.input(3) : nullptr;
  return {node.add(ops::segment_reduce, {rows, node.input(2), count}, SegmentAttributes{reduction, true})};
}

Outputs scatter_tuples(NodeContext& node, Combine combine, std::vector<Value*> inputs) {
  const bool skips = node.text("bad_indices_policy", "") == "IGNORE";
  return {node.add(ops::scatter, std::move(inputs), ScatterAttributes{combine, true, skips})};
}

template <Combine combine>
Outputs scatter_into_tensor(NodeContext& node) {
  return scatter_tuples(node, combine, node.inputs());
}

Outputs scatter_into_zeros(NodeContext& node) {
  Value* updates = node.input(1);
  const ElementType type = updates->type().element;
  // Booleans add up as `or` does.
  if (type == ElementType::boolean) updates = node.cast(updates, ElementType::int32);
  Value* zeros = node.add(ops::expand, {node.scalar_like(updates, 0), node.input(2)});
  return {node.cast(scatter_tuples(node, Combine::add, {zeros, node.input(0), updates}).front(), type)};
}

Outputs partition(NodeContext& node) {
  return node.add_all(ops::partition, node.inputs(), PartitionAttributes{node.integer("num_partitions")});
}

}  // namespace

void add_segment_converters(ConverterTable& table) {
  using enum SegmentReduction;
  table["SegmentSum"] = table["SegmentSumV2"] = {reduce<sum, true>};
  table["SegmentProd"] = table["SegmentProdV2"] = {reduce<product, true>};
  table["SegmentMin"] = table["SegmentMinV2"] = {reduce<min, true>};
  table["SegmentMax"] = table["SegmentMaxV2"] = {reduce<max, true>};
  table["SegmentMean"] = {reduce<mean, true>};
  table["UnsortedSegmentSum"] = {reduce<sum, false>};
  table["UnsortedSegmentProd"] = {reduce<product, false>};
  table["UnsortedSegmentMin"] = {reduce<min, false>};
  table["UnsortedSegmentMax"] = {reduce<max, false>};
  table["SparseSegmentSum"] = table["SparseSegmentSumWithNumSegments"] = {reduce_gathered<sum>};
  table["SparseSegmentMean"] = table["SparseSegmentMeanWithNumSegments"] = {reduce_gathered<mean>};
  table["SparseSegmentSqrtN"] = table["SparseSegmentSqrtNWithNumSegments"] = {reduce_gathered<sqrt_n>};

  table["ScatterNd"] = {scatter_into_zeros};
  table["TensorScatterUpdate"] = {scatter_into_tensor<Combine::replace>};
  table["TensorScatterAdd"] = {scatter_into_tensor<Combine::add>};
  table["TensorScatterSub"] = {scatter_into_tensor<Combine::sub>};
  table["TensorScatterMin"] = {scatter_into_tensor<Combine::min>};
  table["TensorScatterMax"] = {scatter_into_tensor<Combine::max>};

  table["DynamicPartition"] = {partition, "outputs*num_partitions"};
  table["DynamicStitch"] = table["ParallelDynamicStitch"] = {direct<ops::stitch>};
}

}  // namespace graphmill::tensorflow
