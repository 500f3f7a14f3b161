#include "import/tensorflow/node_context.h"

#include <algorithm>

#include "base/wording.h"
#include "flow/frames.h"
#include "import/tensorflow/converters.h"
#include "ir/evaluate.h"
#include "ops/shape/shape.h"

namespace graphmill::tensorflow {
namespace {

template <typename List>
typename List::value_type only(const List& values, std::string_view name,
                               std::optional<typename List::value_type> fallback) {
  if (values.size() == 1) return values.front();
  if (!values.empty() || !fallback)
    fail(ErrorKind::bad_model, "the attribute '{}' is missing or has the wrong type", name);
  return *fallback;
}

bool passes_its_input_on(const Node& node) {
  return node.is(ops::identity) || node.is(ops::enter) || node.is(ops::route);
}

// `budget` bounds the nodes that are evaluated, and with that the depth of the recursion.
std::optional<Tensor> known_value(const Value* value, int& budget) {
  while (passes_its_input_on(value->producer())) value = &value->producer().input(0);
  if (const Tensor* tensor = value->constant()) return *tensor;
  const TensorType& type = value->type();
  if (const std::optional<Shape> contents = type.constant_contents()) {
    return Tensor::from_integers(type.element, *type.constant_shape(), {contents->begin(), contents->end()});
  }
  const Node& node = value->producer();
  if (--budget < 0 || node.op().kernel == nullptr || node.op().has_effects || node.output_count() != 1)
    return std::nullopt;
  std::vector<std::optional<Tensor>> tensors(node.input_count());
  std::vector<const TensorView*> inputs(node.input_count());
  for (int index = 0; index < node.input_count(); ++index) {
    if (!node.has_input(index)) continue;
    tensors[index] = known_value(&node.input(index), budget);
    if (!tensors[index]) return std::nullopt;
    inputs[index] = &*tensors[index];
  }
  return evaluate(node.op(), inputs, node.fields()).front();
}

}  // namespace

Term NodeContext::input(int index) {
  return term(std::as_const(*this).input(index));
}

Value* NodeContext::input(int index) const {
  if (index < 0 || index >= input_count()) fail(ErrorKind::bad_model, "input {} is missing", index);
  return inputs_[index];
}

std::vector<Value*> NodeContext::inputs(int first, int64_t count) const {
  std::vector<Value*> values;
  for (int index = 0; index < count; ++index)
    values.push_back(input(first + index));  // NOLINT(performance-*)
  return values;
}

std::optional<Tensor> NodeContext::known_input(int index) const {
  int budget = 64;
  return known_value(input(index), budget);
}

Tensor NodeContext::required_constant(int index, std::string_view what) const {
  const std::optional<Tensor> tensor = known_input(index);
  if (!tensor) {
    fail(ErrorKind::unsupported, "{} must be constant{}", what,
         Wording{.in_command = "; an input can be made so with --pin"});
  }
  return *tensor;
}

Shape NodeContext::required_integers(int index, std::string_view what) const {
  const Tensor tensor = required_constant(index, what).converted(ElementType::int64);
  return {tensor.as<int64_t>(), tensor.as<int64_t>() + tensor.size()};
}

int64_t NodeContext::required_integer(int index, std::string_view what) const {
  const Shape values = required_integers(index, what);
  if (values.size() != 1) fail(ErrorKind::bad_model, "{} must be one number, not {}", what, values.size());
  return values.front();
}

const Attribute& NodeContext::list(std::string_view name) const {
  static const Attribute empty;
  const auto found = node_.attributes.find(name);
  return found != node_.attributes.end() ? found->second : empty;
}

int64_t NodeContext::integer(std::string_view name, std::optional<int64_t> fallback) const {
  return only(list(name).integers, name, fallback);
}

float NodeContext::real(std::string_view name, std::optional<float> fallback) const {
  return only(list(name).reals, name, fallback);
}

std::string NodeContext::text(std::string_view name, std::optional<std::string> fallback) const {
  return only(list(name).texts, name, std::move(fallback));
}

ElementType NodeContext::type(std::string_view name, std::optional<ElementType> fallback) const {
  return fallback && !has(name) ? *fallback : element_type_of(integer(name));
}

std::optional<Dims> NodeContext::shape(std::string_view name) const {
  return list(name).shapes.empty() ? std::nullopt : list(name).shapes.front();
}

Tensor NodeContext::tensor(std::string_view name) const {
  if (!list(name).tensor) fail(ErrorKind::bad_model, "the attribute '{}' holds no tensor", name);
  return list(name).tensor();
}

Node& NodeContext::add_node(const Op& op, std::vector<Value*> inputs, Attributes attributes) {
  Node& node = *added_.emplace_back(&graph_.add(op, std::move(inputs), std::move(attributes)));
  node.sources = {name_};
  return node;
}

Outputs NodeContext::convert_as(std::string_view op, std::vector<Value*> inputs) {
  const auto converter = all_converters().find(op);
  if (converter == all_converters().end())
    fail(ErrorKind::unsupported, "needs {}, which is not supported", op);
  const FileNode renamed{.name = node_.name, .op = std::string(op), .attributes = node_.attributes};
  NodeContext other(graph_, site_, renamed, name_, std::move(inputs));
  Outputs outputs = converter->second.convert(other);
  added_.insert(added_.end(), other.added_.begin(), other.added_.end());
  return outputs;
}

}  // namespace graphmill::tensorflow
