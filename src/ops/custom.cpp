#include "ops/custom.h"

#include <algorithm>

#include "ir/kernel_context.h"
#include "ir/op_rules.h"
#include "ops/common/heap.h"

namespace graphmill {
namespace {

[[noreturn]] void fail_unregistered(const std::string& name) {
  fail(ErrorKind::unsupported, "the custom op '{}' is not registered", name);
}

NamedTensors named_values(const CustomAttributes& attributes) {
  if (attributes.keys.size() != attributes.values.size())
    fail(ErrorKind::bad_model, "has {} keys for {} values", attributes.keys.size(), attributes.values.size());
  NamedTensors named;
  for (size_t index = 0; index < attributes.keys.size(); ++index)
    named.emplace_back(attributes.keys[index], attributes.values[index]);
  return named;
}

void require_plain(const TensorType& type) {
  if (type.element == ElementType::handle)
    fail(ErrorKind::unsupported, "a custom op cannot take or give the handle of a list, table or dataset");
}

void infer_custom(TypeContext& context) {
  const auto& attributes = context.attributes<CustomAttributes>();
  if (!attributes.code) fail_unregistered(attributes.name);
  std::vector<TensorType> inputs;
  inputs.reserve(context.input_count());
  for (int index = 0; index < context.input_count(); ++index)
    inputs.push_back({context.input(index).element, context.input(index).shape});
  std::ranges::for_each(inputs, require_plain);
  if (attributes.code->describe) {
    context.outputs = attributes.code->describe(inputs, named_values(attributes));
  } else if (!inputs.empty()) {
    context.add_output(inputs.front());
  }
  if (context.outputs.empty())
    fail(ErrorKind::bad_input, "the custom op '{}' describes no output", attributes.name);
  std::ranges::for_each(context.outputs, require_plain);
}

void deliver(const Tensor& result, int index, KernelContext& context) {
  const TensorView& output = context.allocate_output(index, result.shape);
  // The run must own the bytes of strings.
  const Tensor source = result.type == ElementType::string ? Tensor::copy_of(result) : result;
  heap_of(context).keep_elements(source);
  std::copy_n(source.as<std::byte>(), source.bytes(), output.as<std::byte>());
}

void run_custom(KernelContext& context) {
  const auto& attributes = context.attributes<CustomAttributes>();
  std::vector<Tensor> inputs;
  std::vector<TensorType> types;
  for (const TensorView* input : context.inputs) {
    inputs.push_back({*input});
    types.push_back({input->type, dims_of(input->shape)});
  }
  const NamedTensors values = named_values(attributes);
  const std::vector<TensorType> promised =
      attributes.code->describe ? attributes.code->describe(types, values) : std::vector{types.front()};
  const std::vector<Tensor> results = attributes.code->run(inputs, values);
  if (std::ssize(results) != context.output_count() || promised.size() != results.size()) {
    fail(ErrorKind::bad_input, "the custom op '{}' gave {} outputs, but described {}", attributes.name,
         results.size(), context.output_count());
  }
  for (int index = 0; index < context.output_count(); ++index) {
    const TensorType found{results[index].type, dims_of(results[index].shape)};
    if (found.element != context.output(index).type || contradict(found, promised[index])) {
      fail(ErrorKind::bad_input, "the custom op '{}' gave {} as output {}, but described {}", attributes.name,
           to_string(found), index, to_string(promised[index]));
    }
    deliver(results[index], index, context);
  }
}

}  // namespace

void CustomOps::add(const std::string& name, CustomOp op) {
  if (!op.run) fail(ErrorKind::bad_input, "the custom op '{}' has no function to run", name);
  if (!ops_.emplace(name, std::make_shared<const CustomOp>(std::move(op))).second)
    fail(ErrorKind::bad_input, "the custom op '{}' is registered twice", name);
}

std::shared_ptr<const CustomOp> CustomOps::find(std::string_view name) const {
  const auto found = ops_.find(name);
  return found != ops_.end() ? found->second : nullptr;
}

CustomAttributes custom_attributes(const CustomOps* registered, std::string name,
                                   const NamedTensors& attributes) {
  CustomAttributes fields{std::move(name)};
  for (const auto& [key, value] : attributes) {
    fields.keys.push_back(key);
    fields.values.push_back(Tensor::copy_of(value));
  }
  return with_code(registered, std::move(fields));
}

CustomAttributes with_code(const CustomOps* registered, CustomAttributes attributes) {
  attributes.code = registered != nullptr ? registered->find(attributes.name) : nullptr;
  if (!attributes.code) fail_unregistered(attributes.name);
  return attributes;
}

const Op ops::custom = {.name = "Custom",
                        .summary = "Calls the function that the program has registered under the name.",
                        .inputs = "inputs...",
                        .default_attributes = defaults_of<CustomAttributes>,
                        .infer = infer_custom,
                        .kernel = run_custom,
                        .axes = rules::opaque};

void register_custom_ops(OpList& list) {
  list.push_back(&ops::custom);
}

}  // namespace graphmill
