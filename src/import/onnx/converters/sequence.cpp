// Sequences, optionals, and the Identity that passes them on.
#include "import/onnx/containers.h"
#include "import/onnx/converters.h"
#include "import/onnx/data_types.h"
#include "ops/shape/shape.h"

namespace graphmill::onnx {
namespace {

Term tensor_input(NodeContext& node, int index) {
  const Term value = node.optional_input(index);
  if (value != nullptr && node.scope().notes(value).is_container())
    fail(ErrorKind::bad_model, "input {} must be a tensor", index);
  return value;
}

Term sequence_input(NodeContext& node) {
  // A loop that starts with an optional sequence may end with a plain one.
  const Term value = unwrap(node.scope(), node.input(0));
  if (!node.scope().notes(value).is_sequence) fail(ErrorKind::bad_model, "input 0 must be a sequence");
  return value;
}

Term identity(NodeContext& node) {
  const Term x = node.input(0);
  if (node.scope().notes(x).is_container()) return x;
  // Converters that need a constant must see through it: PyTorch shares equal weights this way.
  return x->constant() != nullptr ? node.constant(*x->constant()) : node.add(ops::identity, {x});
}

Term sequence_empty(NodeContext& node) {
  return empty_container(
      node.scope(), element_type_of(node.integer("dtype", data_type_of(ElementType::float32))), true, false);
}

Term sequence_construct(NodeContext& node) {
  return make_sequence(node.scope(), node.inputs());
}

Term sequence_length(NodeContext& node) {
  return length_of(node.scope(), sequence_input(node));
}

Term sequence_at(NodeContext& node) {
  tensor_input(node, 1);
  return read_at(node.scope(), sequence_input(node), node.input(1));
}

Term sequence_insert(NodeContext& node) {
  return insert(node.scope(), sequence_input(node), node.input(1), tensor_input(node, 2));
}

Term sequence_erase(NodeContext& node) {
  return erase(node.scope(), sequence_input(node), tensor_input(node, 1));
}

Term split_to_sequence(NodeContext& node) {
  Term lengths = node.optional_input(1);
  if (lengths == nullptr) lengths = node.scalar(1);
  // The standard ignores keepdims beside any lengths, but PyTorch has exported unbind() with a length of 1.
  const bool cuts_singly =
      lengths->type().has_rank(0) && lengths->type().constant_contents().value_or(Shape{1}) == Shape{1};
  return cut(node.scope(), node.input(0), lengths, node.integer("axis", 0),
             !node.flag("keepdims", true) && cuts_singly);
}

Term concat_from_sequence(NodeContext& node) {
  return join(node.scope(), sequence_input(node), node.integer("axis"), node.flag("new_axis"));
}

Term optional(NodeContext& node) {
  if (const Term element = node.optional_input(0)) {
    node.ignore("type");
    return make_optional(node.scope(), element);
  }
  const Declaration& type = node.declared_type("type");
  return empty_container(node.scope(), element_type_of(type.data_type), type.is_sequence, true);
}

Term optional_has_element(NodeContext& node) {
  Scope& scope = node.scope();
  const Term x = node.optional_input(0);
  const Term count =
      x != nullptr && scope.notes(x).is_optional ? length_of(scope, x) : scope.scalar(x != nullptr ? 1 : 0);
  return count > 0;
}

Term optional_get_element(NodeContext& node) {
  return unwrap(node.scope(), node.input(0));
}

// Graphmill has no maps, so the scores stay a tensor, whose columns are in the order of the labels.
Term zip_map(NodeContext& node) {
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
