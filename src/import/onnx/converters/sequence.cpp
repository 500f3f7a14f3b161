// Sequences, optionals, and the Identity that passes them on.
#include "import/onnx/containers.h"
#include "import/onnx/converters.h"
#include "import/onnx/data_types.h"
#include "ops/elementwise/binary.h"
#include "ops/shape/shape.h"

namespace graphmill::onnx {
namespace {

Value* tensor_input(NodeContext& node, int index) {
  Value* value = node.optional_input(index);
  if (value != nullptr && node.scope().notes(value).is_container())
    fail(ErrorKind::bad_model, "input {} must be a tensor", index);
  return value;
}

Value* sequence_input(NodeContext& node) {
  // A loop that starts with an optional sequence may end with a plain one.
  Value* value = unwrap(node.scope(), node.input(0));
  if (!node.scope().notes(value).is_sequence) fail(ErrorKind::bad_model, "input 0 must be a sequence");
  return value;
}

Value* identity(NodeContext& node) {
  Value* x = node.input(0);
  if (node.scope().notes(x).is_container()) return x;
  // Converters that need a constant must see through it: PyTorch shares equal weights this way.
  return x->constant() != nullptr ? node.constant(*x->constant()) : node.add(ops::identity, {x});
}

Value* sequence_empty(NodeContext& node) {
  return empty_container(
      node.scope(), element_type_of(node.integer("dtype", data_type_of(ElementType::float32))), true, false);
}

Value* sequence_construct(NodeContext& node) {
  return make_sequence(node.scope(), node.inputs());
}

Value* sequence_length(NodeContext& node) {
  return length_of(node.scope(), sequence_input(node));
}

Value* sequence_at(NodeContext& node) {
  tensor_input(node, 1);
  return read_at(node.scope(), sequence_input(node), node.input(1));
}

Value* sequence_insert(NodeContext& node) {
  return insert(node.scope(), sequence_input(node), node.input(1), tensor_input(node, 2));
}

Value* sequence_erase(NodeContext& node) {
  return erase(node.scope(), sequence_input(node), tensor_input(node, 1));
}

Value* split_to_sequence(NodeContext& node) {
  Value* lengths = node.optional_input(1);
  if (lengths == nullptr) lengths = integer(node.scope(), 1);
  // The standard ignores keepdims beside any lengths, but PyTorch has exported unbind() with a length of 1.
  const bool cuts_singly =
      lengths->type().has_rank(0) && lengths->type().constant_contents().value_or(Shape{1}) == Shape{1};
  return cut(node.scope(), node.input(0), lengths, node.integer("axis", 0),
             !node.flag("keepdims", true) && cuts_singly);
}

Value* concat_from_sequence(NodeContext& node) {
  return join(node.scope(), sequence_input(node), node.integer("axis"), node.flag("new_axis"));
}

Value* optional(NodeContext& node) {
  if (Value* element = node.optional_input(0)) {
    node.ignore("type");
    return make_optional(node.scope(), element);
  }
  const Declaration& type = node.declared_type("type");
  return empty_container(node.scope(), element_type_of(type.data_type), type.is_sequence, true);
}

Value* optional_has_element(NodeContext& node) {
  Scope& scope = node.scope();
  Value* x = node.optional_input(0);
  Value* count =
      x != nullptr && scope.notes(x).is_optional ? length_of(scope, x) : integer(scope, x != nullptr ? 1 : 0);
  return node.add(ops::less, {integer(scope, 0), count});
}

Value* optional_get_element(NodeContext& node) {
  return unwrap(node.scope(), node.input(0));
}

// Graphmill has no maps, so the scores stay a tensor, whose columns are in the order of the labels.
Value* zip_map(NodeContext& node) {
  node.ignore("classlabels_int64s");
  node.ignore("classlabels_strings");
  return node.add(ops::identity, {node.input(0)});
}

}  // namespace

ConverterTable sequence_converters() {
  return {
      {"ConcatFromSequence", concat_from_sequence},
      {"Identity", identity},
      {"Optional", optional},
      {"OptionalGetElement", optional_get_element},
      {"OptionalHasElement", optional_has_element},
      {"SequenceAt", sequence_at},
      {"SequenceConstruct", sequence_construct},
      {"SequenceEmpty", sequence_empty},
      {"SequenceErase", sequence_erase},
      {"SequenceInsert", sequence_insert},
      {"SequenceLength", sequence_length},
      {"SplitToSequence", split_to_sequence},
      {"ai.onnx.ml.ZipMap", zip_map},
  };
}

}  // namespace graphmill::onnx
