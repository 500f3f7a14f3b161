#include "import/onnx/importer.h"

#include <algorithm>

#include "import/onnx/converters.h"
#include "import/onnx/data_types.h"
#include "import/onnx/input_types.h"
#include "import/onnx/scope.h"

namespace graphmill {
namespace onnx {
namespace {

// The last one whose changes the converters were checked against.
constexpr int64_t newest_opset = 26;

using OpCounts = std::map<std::string, int>;

Converter find_converter(const std::string& op) {
  const auto entry = all_converters().find(op);
  return entry != all_converters().end() ? entry->second : nullptr;
}

void count_op(const FileNode& node, OpCounts& counts) {
  ++counts[node.op];
  for (const FileGraph* graph : graphs_of(node)) {
    for (const FileNode& inner : graph->nodes) count_op(inner, counts);
  }
}

OpCounts count_ops(const Selection& selection) {
  OpCounts counts;
  for (const FileNode* node : selection.nodes) count_op(*node, counts);
  return counts;
}

OpCounts unsupported_among(OpCounts counts) {
  std::erase_if(counts, [](const auto& entry) { return find_converter(entry.first) != nullptr; });
  return counts;
}

void require_support(const ModelFile& model, const Selection& selection) {
  std::string list;
  for (const auto& [op, count] : unsupported_among(count_ops(selection))) {
    list += fmt::format("{}{} ({} {})", list.empty() ? "" : ", ", op, count, count == 1 ? "node" : "nodes");
  }
  if (!list.empty()) fail(ErrorKind::unsupported, "unsupported ops: {}", list);
  if (std::ranges::none_of(selection.nodes, &FileNode::has_own_domain)) return;
  if (model.opset < 1) fail(ErrorKind::bad_model, "uses ONNX's ops, but names no opset for them");
  if (model.opset > newest_opset) {
    fail(ErrorKind::unsupported, "opset {} is not supported; the newest is {}", model.opset, newest_opset);
  }
}

Value& add_weight(Scope& scope, const std::string& name, const StoredTensor& weight) {
  try {
    Value& value = scope.graph().add_constant(weight.read());
    if (narrow_bits(weight.data_type) > 0) scope.notes(&value).narrow_type = weight.data_type;
    value.name = name;
    value.producer().sources = {name};
    return value;
  } catch (Error& error) {
    error.add_context(fmt::format("weight '{}'", name));
    throw;
  }
}

void add_node(Scope& scope, const FileNode& node, const Selection& selection) {
  std::vector<Value*> inputs;
  inputs.reserve(node.inputs.size());
  for (const std::string& name : node.inputs) inputs.push_back(name.empty() ? nullptr : scope.find(name));
  std::vector<bool> needed;
  needed.reserve(node.outputs.size());
  for (const std::string& name : node.outputs) needed.push_back(selection.needed_tensors.contains(name));
  try {
    const std::vector<Value*> outputs =
        NodeContext(scope, node, std::move(inputs), needed).convert(find_converter(node.op));
    for (size_t index = 0; index < outputs.size(); ++index) {
      if (!needed[index]) continue;
      if (outputs[index]->name.empty()) outputs[index]->name = node.outputs[index];
      scope.define(node.outputs[index], outputs[index]);
    }
  } catch (Error& error) {
    error.add_context(describe(node));
    throw;
  }
}

Graph build_graph(const Selection& selection, std::span<const Declaration> inputs) {
  Graph graph;
  Scope scope(graph);
  const std::vector<TensorType> types = choose_input_types(selection, inputs);
  for (size_t index = 0; index < types.size(); ++index) {
    const Port& input = selection.inputs[index];
    Value& value = graph.add_input(input.name, types[index]);
    value.producer().sources = {input.name};
    if (narrow_bits(inputs[index].data_type) > 0) scope.notes(&value).narrow_type = inputs[index].data_type;
    scope.define(input.tensor, &value);
  }
  for (const std::string& name : selection.weights) {
    scope.define(name, &add_weight(scope, name, *selection.definitions.at(name).weight));
  }
  for (const FileNode* node : selection.nodes) {
    add_node(scope, *node, selection);
  }
  for (const Port& output : selection.outputs) {
    graph.add_output(output.name, *scope.find(output.tensor)).sources = {output.name};
  }
  return graph;
}

// Converts what leads up to the tensor, for the sake of its type.
std::optional<TensorType> infer_type(const ModelFile& model, const std::string& tensor) {
  try {
    const Selection selection = select(model, {.fetches = {tensor}});
    require_support(model, selection);
    std::vector<Declaration> inputs;
    inputs.reserve(selection.inputs.size());
    for (const Port& input : selection.inputs) {
      inputs.push_back(*selection.definitions.at(input.tensor).declaration);
    }
    return build_graph(selection, inputs).outputs().front()->input(0).type();
  } catch (const Error&) {
    // Such a fault may be the very reason why the user cuts the graph here.
    return std::nullopt;
  }
}

// All that the model tells about a tensor's type.
Declaration describe_tensor(const ModelFile& model, const Selection& selection, const std::string& tensor) {
  const Definition& definition = selection.definitions.at(tensor);
  Declaration known = definition.declaration != nullptr ? *definition.declaration : Declaration{tensor};
  if (known.element || !known.unsupported_type.empty()) return known;
  if (definition.weight != nullptr) {
    return {tensor, find_holder_type(definition.weight->data_type), dims_of(definition.weight->shape),
            definition.weight->data_type};
  }
  const std::optional<TensorType> inferred = infer_type(model, tensor);
  return inferred ? Declaration{tensor, inferred->element, inferred->shape} : known;
}

std::vector<Declaration> describe_inputs(const ModelFile& model, const Selection& selection) {
  std::vector<Declaration> known;
  known.reserve(selection.inputs.size());
  for (const Port& input : selection.inputs) known.push_back(describe_tensor(model, selection, input.tensor));
  return known;
}

// A type that Graphmill lacks cannot be shown as one, so it is counted with what is unsupported.
bool can_show(const Declaration& known, const Port& port, ModelSummary& summary) {
  if (known.unsupported_type.empty()) return known.element || port.fed_type;
  ++summary.unsupported_ops[fmt::format("{} (the type of '{}')", known.unsupported_type, port.name)];
  return false;
}

ModelSummary summarise(const ModelFile& model, Selection selection) {
  ModelSummary summary{.format = model.opset > 0 ? fmt::format("ONNX, opset {}", model.opset) : "ONNX",
                       .op_counts = count_ops(selection)};
  summary.unsupported_ops = unsupported_among(summary.op_counts);

  std::erase_if(selection.inputs, [&](const Port& input) {
    return !can_show(describe_tensor(model, selection, input.tensor), input, summary);
  });
  const std::vector<TensorType> types = choose_input_types(selection, describe_inputs(model, selection));
  for (size_t index = 0; index < types.size(); ++index) {
    summary.inputs.push_back({selection.inputs[index].name, types[index]});
  }
  for (const Port& output : selection.outputs) {
    const Declaration known = describe_tensor(model, selection, output.tensor);
    if (can_show(known, output, summary))
      summary.outputs.push_back({output.name, {*known.element, known.shape}});
  }

  const auto count_bytes = [&](const StoredTensor& tensor) {
    const std::optional<ElementType> element = find_element_type(tensor.data_type);
    if (element) summary.weight_bytes += element_count(tensor.shape) * size_of(*element);
  };
  for (const std::string& name : selection.weights) count_bytes(*selection.definitions.at(name).weight);
  for (const FileNode* node : selection.nodes) {
    for (const auto& [name, value] : node->attributes) {
      if (const auto* tensor = std::get_if<StoredTensor>(&value)) count_bytes(*tensor);
    }
  }
  return summary;
}

}  // namespace
}  // namespace onnx

std::vector<std::string_view> supported_onnx_ops() {
  std::vector<std::string_view> names;
  for (const auto& entry : onnx::all_converters()) names.push_back(entry.first);
  return names;
}

Graph import_onnx(const ModelSource& source, const ImportRequest& request) {
  const onnx::ModelFile model = onnx::read_model_file(source);
  const onnx::Selection selection = onnx::select(model, request);
  onnx::require_support(model, selection);
  return onnx::build_graph(selection, onnx::describe_inputs(model, selection));
}

ModelSummary summarise_onnx(const ModelSource& source, const ImportRequest& request) {
  const onnx::ModelFile model = onnx::read_model_file(source);
  return onnx::summarise(model, onnx::select(model, request));
}

}  // namespace graphmill
