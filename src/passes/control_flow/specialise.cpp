#include "passes/control_flow/specialise.h"

#include "ops/control/branching.h"
#include "ops/control/control_flow.h"
#include "passes/common/known_value.h"
#include "passes/common/splice.h"

namespace graphmill {
namespace {

// Each loop copies its body once for each guess, so looking into all nested loops would take exponential
// time. Deeper ones get their turn when the graph around them is compiled.
constexpr int max_nested_loops = 3;
constexpr int max_guesses = 6;

struct Argument {
  TensorType type;
  // Null for a loop variable, whose elements differ from trip to trip.
  const Value* value = nullptr;
};

// Rises with all that is learnt about a shape.
int64_t precision(const TensorType& type) {
  if (!type.shape) return 0;
  int64_t total = 1;
  for (const Dim& dim : *type.shape) total += (dim.is_known() ? 1 : 0) + (dim.is_constant() ? 1 : 0);
  return total;
}

int64_t precision(const Graph& graph) {
  int64_t total = 0;
  for (const Node* input : graph.inputs()) total += precision(input->output().type());
  for (const Node* output : graph.outputs()) total += precision(output->input(0).type());
  return total;
}

// What holds for a value that has both types. A parameter's type is checked whenever its graph runs.
TensorType narrowed(const TensorType& parameter, const TensorType& argument) {
  TensorType type{parameter.element, parameter.shape ? parameter.shape : argument.shape};
  if (!parameter.shape || !argument.has_rank(parameter.rank())) return type;
  for (int axis = 0; axis < type.rank(); ++axis) {
    Dim& dim = (*type.shape)[axis];
    if (!dim.is_known() || (!dim.is_constant() && argument.dim(axis).is_constant())) dim = argument.dim(axis);
  }
  return type;
}

const TensorType& parameter_type(const Graph& graph, size_t index) {
  return graph.inputs()[index]->output().type();
}

std::vector<Subgraph> specialise(const Node& node, std::span<Value* const> inputs, int loops);

void add_parameter(const Value& original, const Argument& argument, Splice& splice, Graph& graph) {
  splice.add_parameter(original, narrowed(original.type(), argument.type));
  if (argument.value == nullptr || original.uses().empty()) return;
  if (const Tensor* tensor = argument.value->constant()) {
    splice.map(original, graph.add_constant(*tensor));
  } else if (is_worked_out(argument.type)) {
    const auto [op, attributes] = known_value(argument.type);
    splice.map(original, graph.add(*op, {}, attributes).output());
  }
}

// Null where the graph does not bear these arguments.
Subgraph retyped(const Graph& original, std::span<const Argument> arguments, int loops) {
  Graph graph;
  Splice splice(graph);
  try {
    for (size_t index = 0; index < arguments.size(); ++index)
      add_parameter(original.inputs()[index]->output(), arguments[index], splice, graph);
    for (const Node* node : original.ordered_nodes()) {
      if (is_structured(*node)) {
        splice.copy(*node, SubgraphAttributes{specialise(*node, splice.mapped_inputs(*node), loops)});
      } else if (!is_boundary(*node)) {
        splice.copy(*node);
      }
    }
    for (const Node* output : original.outputs()) splice.add_result(*output);
    require_same_results(graph, original);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::internal) throw;
    return nullptr;
  }
  return as_subgraph(std::move(graph));
}

// Guesses that the variables keep their initial types, and widens the sizes for which the body disproves
// that. Leaves in `arguments` types that hold on every trip.
Subgraph settled_body(const Graph& body, std::vector<Argument>& arguments, int loops) {
  const size_t variables = body.outputs().size();
  for (size_t index = 0; index < variables; ++index)
    arguments[index] = {narrowed(parameter_type(body, index), arguments[index].type)};
  for (int guess = 0; guess < max_guesses; ++guess) {
    Subgraph trial = retyped(body, arguments, loops);
    if (!trial) break;
    bool holds = true;
    for (size_t index = 0; index < variables; ++index) {
      TensorType& type = arguments[index].type;
      TensorType wider =
          narrowed(parameter_type(body, index), common_type(type, trial->outputs()[index]->input(0).type()));
      holds = holds && precision(wider) == precision(type);
      type = std::move(wider);
    }
    if (holds) return trial;
  }
  for (size_t index = 0; index < variables; ++index) arguments[index].type = parameter_type(body, index);
  return retyped(body, arguments, loops);
}

std::vector<Subgraph> specialise(const Node& node, std::span<Value* const> inputs, int loops) {
  std::vector<Subgraph> graphs = node.attributes<SubgraphAttributes>().graphs;
  const bool is_loop = node.is(ops::while_loop);
  if (is_loop && loops == max_nested_loops) return graphs;
  std::vector<Argument> arguments;
  for (const Value* input : inputs.subspan(is_loop ? 0 : 1)) arguments.push_back({input->type(), input});
  const auto adopt = [](Subgraph& graph, Subgraph better) {
    if (better) graph = std::move(better);
  };
  if (!is_loop) {
    for (Subgraph& branch : graphs) adopt(branch, retyped(*branch, arguments, loops));
    return graphs;
  }
  adopt(graphs[1], settled_body(*graphs[1], arguments, loops + 1));
  // The condition also sees the values after the last trip, which the body's parameters say nothing about.
  for (size_t index = 0; index < graphs[1]->outputs().size(); ++index)
    arguments[index].type = common_type(inputs[index]->type(), graphs[1]->outputs()[index]->input(0).type());
  adopt(graphs[0], retyped(*graphs[0], arguments, loops + 1));
  return graphs;
}

bool reads_fewer_parameters(const Graph& graph, const Graph& original) {
  for (size_t index = 0; index < graph.inputs().size(); ++index) {
    if (graph.inputs()[index]->output().uses().empty() && !original.inputs()[index]->output().uses().empty())
      return true;
  }
  return false;
}

}  // namespace

std::optional<std::vector<Subgraph>> specialised_subgraphs(const Node& node) {
  std::vector<Subgraph> graphs = specialise(node, node.inputs(), 0);
  int64_t gain = 0;
  for (size_t index = 0; index < graphs.size(); ++index) {
    const Graph& original = *subgraphs_of(node)[index];
    if (reads_fewer_parameters(*graphs[index], original)) return graphs;
    gain += precision(*graphs[index]) - precision(original);
  }
  return gain > 0 ? std::optional(std::move(graphs)) : std::nullopt;
}

}  // namespace graphmill
