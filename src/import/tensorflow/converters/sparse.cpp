// The sparse and ragged ops behind embeddings and text preprocessing.
#include "ops/indexing/sparse.h"

#include "import/tensorflow/converters/requirements.h"
#include "import/tensorflow/node_context.h"
#include "ops/elementwise/special_functions.h"
#include "ops/indexing/scatter.h"
#include "ops/shape/movement.h"

namespace graphmill::tensorflow {
namespace {

// For each tuple but the first, whether it comes after the one before it in a tensor of that shape.
Term are_rising(NodeContext& node, Term tuples, Term shape) {
  const Term strides =
      shape.apply(ops::cum_product, {node.scalar(0)}, CumSumAttributes{.exclusive = true, .reverse = true});
  const Term offsets = (tuples * strides).reduce(Reduction::sum, {1});
  return offsets.slice({0}, {-1}, {0}) < offsets.slice({1}, offsets.shape(), {0});
}

Outputs to_dense(NodeContext& node) {
  // The indices of a vector may come without their last axis.
  Term indices = node.input(0).reshape({-1, node.input(1).shape()});
  if (node.flag("validate_indices", true)) {
    const Term in_order =
        are_rising(node, indices.cast(ElementType::int64), node.input(1).cast(ElementType::int64));
    indices = required(indices, in_order, "the indices must be in order, and none may be repeated");
  }
  const Term defaults = node.input(3).expand(node.input(1));
  return {node.add(ops::scatter, {defaults, indices, node.input(2)}, ScatterAttributes{.has_tuples = true})};
}

Outputs add_to_dense(NodeContext& node) {
  return {node.add(ops::scatter, {node.input(3), node.input(0), node.input(1)},
                   ScatterAttributes{.combine = Combine::add, .has_tuples = true})};
}

Outputs reorder(NodeContext& node) {
  const Term order = node.add(ops::sparse_order, {node.input(0)});
  return {node.input(0).gather(order), node.input(1).gather(order)};
}

Outputs slice(NodeContext& node) {
  Outputs outputs =
      node.add_all(ops::sparse_slice, {node.input(0), node.input(2), node.input(3), node.input(4)});
  outputs[1] = node.input(1).gather(node.term(outputs[1]));
  return outputs;
}

Outputs multiply_by_dense(NodeContext& node) {
  const Term indices = non_negative(node.input(0));
  const Term row_axis = node.input(2).scalar(node.flag("adjoint_a") ? 1 : 0);
  const Term column_axis = node.input(2).scalar(node.flag("adjoint_a") ? 0 : 1);
  Term dense = node.input(3);
  if (node.flag("adjoint_b")) dense = dense.transpose({1, 0});
  // A split into one part checks that the inner sizes agree.
  const Term inner = node.input(2).gather(column_axis).unsqueeze({0});
  dense = node.add(ops::split, {dense, inner}, SplitAttributes{});
  const Term factors = node.input(1).unsqueeze({1});
  const Term terms = factors * dense.gather(indices.gather(column_axis, 1));
  return {node.add(ops::segment_reduce, {terms, indices.gather(row_axis, 1), node.input(2).gather(row_axis)},
                   SegmentAttributes{})};
}

Outputs ragged_to_dense(NodeContext& node) {
  const std::vector<std::string>& partitions = node.list("row_partition_types").texts;
  std::vector<Value*> inputs = node.inputs(0, 4);
  if (partitions == std::vector<std::string>{"FIRST_DIM_SIZE", "VALUE_ROWIDS"}) {
    inputs.insert(inputs.begin() + 3, node.input(4));
  } else if (partitions != std::vector<std::string>{"ROW_SPLITS"}) {
    fail(ErrorKind::unsupported, "only one ragged axis is supported, given by row splits or value row ids");
  }
  return {node.add(ops::ragged_to_dense, inputs)};
}

// The losses and metrics of TensorFlow 1 check the shape of their weights with this.
Outputs combine_sets(NodeContext& node) {
  const std::string name = node.text("set_operation");
  std::vector<Value*> inputs = node.inputs(0, 2);
  SetAttributes attributes;
  if (name == "intersection") {
    attributes.operation = SetOperation::intersection;
  } else if (name == "union") {
    attributes.operation = SetOperation::either;
  } else if (name == "b-a") {
    std::swap(inputs[0], inputs[1]);
  } else if (name != "a-b") {
    fail(ErrorKind::bad_model, "there is no set operation '{}'", name);
  }
  return node.add_all(ops::combine_sets, inputs, attributes);
}

}  // namespace

void add_sparse_converters(ConverterTable& table) {
  table["SparseToDense"] = {to_dense};
  table["SparseTensorDenseAdd"] = {add_to_dense};
  table["SparseTensorDenseMatMul"] = {multiply_by_dense};
  table["SparseReshape"] = {direct<ops::sparse_reshape>, "output_indices output_shape"};
  table["SparseReorder"] = {reorder, "output_indices output_values"};
  table["SparseSlice"] = {slice, "output_indices output_values output_shape"};
  table["SparseFillEmptyRows"] = {direct<ops::sparse_fill_empty_rows>,
                                  "output_indices output_values empty_row_indicator reverse_index_map"};
  table["DenseToDenseSetOperation"] = {combine_sets, "result_indices result_values result_shape"};
  table["RaggedTensorToTensor"] = {ragged_to_dense};
}

}  // namespace graphmill::tensorflow
