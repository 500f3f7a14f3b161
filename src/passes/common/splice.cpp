#include "passes/common/splice.h"

#include <ranges>

#include "ops/control/control_flow.h"

namespace graphmill {
namespace {

std::string claim_name(std::string name, std::set<std::string>& taken) {
  while (!taken.insert(name).second) name += fmt::format("_{}", taken.size());
  return name;
}

void require_same_result(const Value& found, const Value& original) {
  if (contradict(found.type(), original.type())) {
    fail(ErrorKind::bad_model, "a result that was {} turns out to be {}", to_string(original.type()),
         to_string(found.type()));
  }
}

}  // namespace

// A Rewriter has no way to add control edges, and edits a graph that is not itself constant.
Splice::Splice(Rewriter& rewriter) : graph_(const_cast<Graph&>(rewriter.graph())), rewriter_(&rewriter) {}

std::vector<Value*> Splice::mapped_inputs(const Node& original) const {
  std::vector<Value*> inputs = original.inputs();
  for (Value*& input : inputs) {
    if (input != nullptr) input = &mapped(*input);
  }
  return inputs;
}

Value& Splice::add_parameter(const Value& original, const TensorType& type) {
  Value& parameter =
      graph_.add_input(claim_name(original.name, parameter_names_), {type.element, type.shape});
  map(original, parameter);
  return parameter;
}

void Splice::add_result(const Node& original) {
  graph_.add_output(claim_name(original.attributes<OutputAttributes>().name, result_names_),
                    mapped(original.input(0)));
}

Node& Splice::copy(const Node& original, const Attributes& attributes) {
  const Attributes& fields = attributes.empty() ? original.fields() : attributes;
  Node& node = rewriter_ != nullptr
                   ? rewriter_->add(original.op(), mapped_inputs(original), fields).producer()
                   : graph_.add(original.op(), mapped_inputs(original), fields);
  copies_.push_back(&node);
  nodes_[&original] = &node;
  node.sources = original.sources;
  node.stream_label = original.stream_label;
  node.is_target = original.is_target;
  for (int index = 0; index < node.output_count(); ++index) {
    node.output(index).name = original.output(index).name;
    map(original.output(index), node.output(index));
  }
  for (const Node* before : original.control_inputs()) {
    if (const auto found = nodes_.find(before); found != nodes_.end()) add_control_edge(*found->second, node);
  }
  return node;
}

std::vector<Value*> Splice::call(const Graph& callee, std::span<Value* const> arguments) {
  for (size_t index = 0; index < arguments.size(); ++index)
    map(callee.inputs()[index]->output(), *arguments[index]);
  std::vector<Value*> results;
  try {
    for (const Node* node : callee.ordered_nodes()) {
      if (!is_boundary(*node)) copy(*node);
    }
    for (const Node* output : callee.outputs())
      require_same_result(*results.emplace_back(&mapped(output->input(0))), output->input(0));
  } catch (const Error&) {
    for (Node* node : std::views::reverse(copies_)) graph_.erase(*node);
    throw;
  }
  return results;
}

bool is_boundary(const Node& node) {
  return node.is(ops::input) || node.is(ops::output);
}

void require_same_results(const Graph& rewritten, const Graph& original) {
  for (size_t index = 0; index < original.outputs().size(); ++index)
    require_same_result(rewritten.outputs()[index]->input(0), original.outputs()[index]->input(0));
}

Graph editable_copy(const Graph& graph) {
  Graph copy;
  Splice splice(copy);
  std::vector<Value*> parameters;
  for (const Node* input : graph.inputs())
    parameters.push_back(&splice.add_parameter(input->output(), input->output().type()));
  splice.call(graph, parameters);
  for (const Node* output : graph.outputs()) splice.add_result(*output);
  return copy;
}

Subgraph as_subgraph(Graph graph) {
  return std::make_shared<const Graph>(std::move(graph));
}

void replace_subgraphs(Node& node, std::vector<Subgraph> graphs, Rewriter& rewriter) {
  rewriter.replace(
      node,
      outputs_of(rewriter.add(node.op(), node.inputs(), SubgraphAttributes{std::move(graphs)}).producer()));
}

std::vector<Value*> outputs_of(const Node& node) {
  std::vector<Value*> outputs(node.output_count());
  for (int index = 0; index < node.output_count(); ++index) outputs[index] = &node.output(index);
  return outputs;
}

std::vector<const Node*> Needs::add(const Node& node) {
  std::vector<const Node*> inputs;
  std::vector<const Node*> waiting = {&node};
  while (!waiting.empty()) {
    const Node& next = *waiting.back();
    waiting.pop_back();
    if (has(next)) continue;
    is_needed_[next.id()] = true;
    if (next.is(ops::input)) inputs.push_back(&next);
    for (const Value* input : next.inputs()) {
      if (input != nullptr) waiting.push_back(&input->producer());
    }
    waiting.insert(waiting.end(), next.control_inputs().begin(), next.control_inputs().end());
  }
  return inputs;
}

}  // namespace graphmill
