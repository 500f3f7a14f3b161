#include "import/onnx/node_context.h"

#include <algorithm>

namespace graphmill::onnx {

NodeContext::NodeContext(Graph& graph, const FileNode& node, int opset, std::vector<Value*> inputs,
                         std::vector<bool> needed_outputs)
    : graph_(graph),
      node_(node),
      opset_(opset),
      inputs_(std::move(inputs)),
      needed_outputs_(std::move(needed_outputs)),
      outputs_(node.outputs.size()) {
  while (!inputs_.empty() && inputs_.back() == nullptr) inputs_.pop_back();
  for (int index = 0; index < std::ssize(inputs_); ++index) {
    if (inputs_[index] != nullptr) unread_inputs_.insert(index);
  }
  for (const auto& [name, value] : node.attributes) {
    // ONNX leaves such names to tools.
    if (!name.starts_with("__")) unread_attributes_.insert(name);
  }
  // A hint about memory, in the first opsets.
  ignore("consumed_inputs");
}

std::vector<Value*> NodeContext::convert(Converter converter) && {
  set_output(0, converter(*this));
  if (!unread_attributes_.empty()) {
    fail(ErrorKind::unsupported, "the attribute '{}' is not supported at opset {}",
         *unread_attributes_.begin(), opset_);
  }
  if (!unread_inputs_.empty()) {
    const int index = *unread_inputs_.begin();
    fail(ErrorKind::unsupported, "input {} ('{}') is not supported", index, node_.inputs[index]);
  }
  for (int index = 0; index < output_count(); ++index) {
    if (needs_output(index) && outputs_[index] == nullptr) {
      fail(ErrorKind::unsupported, "output {} ('{}') is not supported", index, node_.outputs[index]);
    }
  }
  return std::move(outputs_);
}

Value* NodeContext::input(int index) {
  Value* value = optional_input(index);
  if (value == nullptr) fail(ErrorKind::bad_model, "input {} is missing", index);
  return value;
}

Value* NodeContext::optional_input(int index) {
  unread_inputs_.erase(index);
  return index < std::ssize(inputs_) ? inputs_[index] : nullptr;
}

std::vector<Value*> NodeContext::inputs() {
  std::vector<Value*> values{input(0)};
  for (int index = 1; index < std::ssize(inputs_); ++index) values.push_back(input(index));
  return values;
}

void NodeContext::set_output(int index, Value* value) {
  if (index < output_count()) outputs_[index] = value;
}

template <typename Wanted>
Wanted NodeContext::attribute(std::string_view name, std::optional<Wanted> fallback, std::string_view kind) {
  const auto entry = node_.attributes.find(name);
  if (entry == node_.attributes.end()) {
    if (!fallback) fail(ErrorKind::bad_model, "the attribute '{}' is missing", name);
    return *std::move(fallback);
  }
  ignore(name);
  const Wanted* value = std::get_if<Wanted>(&entry->second);
  if (value == nullptr) fail(ErrorKind::bad_model, "the attribute '{}' must be {}", name, kind);
  return *value;
}

int64_t NodeContext::integer(std::string_view name, std::optional<int64_t> fallback) {
  return attribute(name, fallback, "an integer");
}

float NodeContext::real(std::string_view name, std::optional<float> fallback) {
  if (has(name) && std::holds_alternative<int64_t>(node_.attributes.find(name)->second)) {
    return static_cast<float>(integer(name));
  }
  return attribute(name, fallback, "a number");
}

std::string NodeContext::text(std::string_view name, std::optional<std::string> fallback) {
  return attribute(name, std::move(fallback), "a string");
}

Shape NodeContext::integers(std::string_view name) {
  const auto values = attribute(name, std::optional(std::vector<int64_t>()), "a list of integers");
  return {values.begin(), values.end()};
}

std::vector<double> NodeContext::reals(std::string_view name) {
  return attribute(name, std::optional(std::vector<double>()), "a list of floats");
}

Tensor NodeContext::tensor(std::string_view name) {
  return attribute<StoredTensor>(name, std::nullopt, "a tensor").read();
}

Value* NodeContext::add(const Op& op, std::vector<Value*> inputs, Attributes attributes) {
  while (!inputs.empty() && inputs.back() == nullptr) inputs.pop_back();
  Node& added = graph_.add(op, std::move(inputs), std::move(attributes));
  added.sources = {node_.name};
  return &added.output();
}

Value* NodeContext::add_with_outputs(const Op& op, std::vector<Value*> inputs, Attributes attributes) {
  const Node& added = add(op, std::move(inputs), std::move(attributes))->producer();
  for (int index = 0; index < added.output_count(); ++index) set_output(index, &added.output(index));
  return &added.output();
}

Value* NodeContext::constant(Tensor tensor) {
  return add(ops::constant, {}, ConstantAttributes{std::move(tensor)});
}

}  // namespace graphmill::onnx
