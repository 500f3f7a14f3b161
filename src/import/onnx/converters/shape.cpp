// Constants, and the ops that read or change shapes.
#include "import/onnx/converters.h"
#include "import/onnx/data_types.h"
#include "import/onnx/layout_pieces.h"
#include "ops/elementwise/binary.h"
#include "ops/indexing/indexing.h"
#include "ops/shape/movement.h"

namespace graphmill::onnx {
namespace {

Value* constant(NodeContext& node) {
  if (node.has("value_int")) {
    return node.constant(Tensor::from_integers(ElementType::int64, {}, {node.integer("value_int")}));
  }
  if (node.has("value_ints")) return list(node, node.integers("value_ints"));
  if (node.has("value_float")) {
    return node.constant(Tensor::from_doubles(ElementType::float32, {}, {node.real("value_float")}));
  }
  if (node.has("value_floats")) {
    const std::vector<double> values = node.reals("value_floats");
    return node.constant(Tensor::from_doubles(ElementType::float32, {std::ssize(values)}, values));
  }
  if (node.has("value_string")) return node.constant(Tensor::from_strings({}, {node.text("value_string")}));
  if (node.has("value_strings")) {
    const std::vector<std::string>& values = node.texts("value_strings");
    return node.constant(Tensor::from_strings({std::ssize(values)}, values));
  }
  const StoredTensor& value = node.stored_tensor(node.has("sparse_value") ? "sparse_value" : "value");
  return node.with_data_type(node.constant(value.read()), value.data_type);
}

Value* constant_of_shape(NodeContext& node) {
  const Tensor value =
      node.has("value") ? node.tensor("value") : Tensor::from_doubles(ElementType::float32, {}, {0});
  if (value.size() != 1)
    fail(ErrorKind::bad_model, "the value must have one element, but has {}", value.size());
  Value* result = node.add(ops::expand, {node.constant(value.reshaped({})), node.input(0)});
  return node.has("value") ? node.with_data_type(result, node.stored_tensor("value").data_type) : result;
}

// A diagonal is where the upper and the lower triangle meet.
Value* eye_like(NodeContext& node) {
  Value* like = node.input(0);
  const ElementType element = node.has("dtype") ? element_type_of(node.integer("dtype")) : element_of(like);
  Value* diagonal = node.constant(Tensor::from_integers(ElementType::int64, {}, {node.integer("k", 0)}));
  Value* one = node.constant(Tensor::from_integers(element, {}, {1}));
  Value* ones = node.add(ops::expand, {one, node.add(ops::shape_of, {like})});
  Value* upper = node.add(ops::triangle, {ones, diagonal}, TriangleAttributes{.upper = true});
  return node.add(ops::triangle, {upper, diagonal}, TriangleAttributes{.upper = false});
}

Value* shape(NodeContext& node) {
  Value* whole = node.add(ops::shape_of, {node.input(0)});
  if (!node.has("start") && !node.has("end")) return whole;
  Value* start = list(node, {node.integer("start", 0)});
  Value* end = list(node, {node.integer("end", std::numeric_limits<int64_t>::max())});
  return node.add(ops::slice, {whole, start, end});
}

Value* size(NodeContext& node) {
  return node.add(ops::reduce, {node.add(ops::shape_of, {node.input(0)})},
                  ReduceAttributes{.reduction = Reduction::product, .keep_dims = false});
}

Value* convert_reshape(NodeContext& node) {
  return node.add(ops::reshape, {node.input(0), list_operand(node, "shape", 1)},
                  ReshapeAttributes{node.flag("allowzero")});
}

Value* flatten(NodeContext& node) {
  return node.add(ops::flatten, node.inputs(), AxisAttributes{node.integer("axis", 1)});
}

// Adds all axes of size 1 to a list that turns out to be empty.
Value* unit_axes_if_empty(NodeContext& node, Value* axes, Value* x) {
  Value* is_empty = with_scalar(node, ops::equal, size_on(node, axes, 0), 0);
  Value* is_unit = with_scalar(node, ops::equal, node.add(ops::shape_of, {x}), 1);
  Value* unit_axes = node.add(ops::non_zero, {node.add(ops::logical_and, {is_empty, is_unit})});
  return join_on(node, {cast(node, axes, ElementType::int64), drop_axes(node, unit_axes, {0})}, 0);
}

// An empty list of axes counts as none, as in ONNX Runtime.
Value* squeeze(NodeContext& node) {
  Value* x = node.input(0);
  Value* axes = list_operand(node, "axes", 1);
  if (axes != nullptr && axes->type().has_rank(1)) {
    const Dim& count = axes->type().dim(0);
    if (count == 0) return node.add(ops::squeeze, {x});
    if (!count.is_constant()) axes = unit_axes_if_empty(node, axes, x);
  }
  return node.add(ops::squeeze, {x, axes});
}

Value* unsqueeze(NodeContext& node) {
  return node.add(ops::unsqueeze, {node.input(0), list_operand(node, "axes", 1)});
}

}  // namespace

ConverterTable shape_converters() {
  return {
      {"Constant", constant},
      {"ConstantOfShape", constant_of_shape},
      {"EyeLike", eye_like},
      {"Flatten", flatten},
      {"Range", direct<ops::range>},
      {"Reshape", convert_reshape},
      {"Shape", shape},
      {"Size", size},
      {"Squeeze", squeeze},
      {"Unsqueeze", unsqueeze},
  };
}

}  // namespace graphmill::onnx
