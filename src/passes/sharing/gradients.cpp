#include "passes/sharing/gradients.h"

#include <algorithm>
#include <ranges>

#include "ops/binary.h"
#include "ops/movement.h"
#include "ops/optimiser.h"
#include "ops/reduction.h"
#include "ops/search.h"
#include "ops/shape.h"
#include "ops/strided_slice.h"
#include "ops/unary.h"

namespace graphmill::sharing {
namespace {

bool is_one_number(const Value& value) {
  const std::optional<Shape> shape = value.type().constant_shape();
  return shape && element_count(*shape) == 1;
}

// The only input of an elementwise node that is more than one number.
const Value* main_input(const Node& node) {
  if (!node.op().is_elementwise && !node.is(ops::identity)) return nullptr;
  if (std::ranges::count_if(node.inputs(), [](const Value* input) { return !is_one_number(*input); }) != 1)
    return nullptr;
  return *std::ranges::find_if(node.inputs(), [](const Value* input) { return !is_one_number(*input); });
}

bool starts_norm(const Node& node) {
  if (!node.is(ops::mul) || &node.input(0) != &node.input(1)) return false;
  const Node* sum = node.output().sole_consumer();
  return sum != nullptr && sum->is(ops::reduce) && is_one_number(sum->output()) &&
         sum->attributes<ReduceAttributes>().reduction == Reduction::sum;
}

const Value* sparse_values_of(const Node& node) {
  if (const std::optional<SparseInputs> inputs = sparse_inputs_of(node))
    return inputs->adds ? &node.input(inputs->values) : nullptr;
  if (!node.is(ops::segment_reduce)) return nullptr;
  const Node* ids = &node.input(1).producer();
  while (ids->is(ops::cast) || ids->is(ops::identity)) ids = &ids->input(0).producer();
  return merges_rows(*ids) ? &node.input(0) : nullptr;
}

}  // namespace

std::unordered_set<const Value*> values_that_shape_variables(const Graph& graph,
                                                             const std::vector<bool>& marked_outputs) {
  std::unordered_set<const Value*> values;
  for (size_t index = 0; index < marked_outputs.size() && index < graph.outputs().size(); ++index) {
    if (marked_outputs[index]) values.insert(&graph.outputs()[index]->input(0));
  }
  const std::vector<Node*> nodes = graph.ordered_nodes();
  for (const Node* node : std::views::reverse(nodes)) {
    const bool is_marked = node->output_count() > 0 && values.contains(&node->output());
    const bool is_dense_update =
        node->is(ops::assign_variable) || (node->is(ops::optimise) && !node->has_input(1));
    const bool joins = node->op().is_elementwise || node->is(ops::concat) || node->is(ops::strided_update) ||
                       node->is(ops::pad);
    if (is_marked && joins) {
      values.insert(node->inputs().begin(), node->inputs().end());
    } else if (is_dense_update || (is_marked && (node->op().is_view || node->is(ops::transpose)))) {
      values.insert(&node->input(0));
    }
  }
  return values;
}

std::optional<SparseInputs> sparse_inputs_of(const Node& node) {
  if (node.is(ops::optimise) && node.has_input(1)) return SparseInputs{1, 0};
  if (!node.is(ops::scatter_variable)) return std::nullopt;
  const Combine combine = node.attributes<ScatterVariableAttributes>().scatter.combine;
  return SparseInputs{0, 1, combine == Combine::add || combine == Combine::sub};
}

bool merges_rows(const Node& node) {
  if (!node.is(ops::unique) || node.output(1).uses().empty()) return false;
  std::vector<Use> uses = node.output(1).uses();
  while (!uses.empty()) {
    const auto [user, index] = uses.back();
    uses.pop_back();
    if (user->is(ops::cast) || user->is(ops::identity)) {
      std::ranges::copy(user->output().uses(), std::back_inserter(uses));
    } else if (!user->is(ops::segment_reduce) || index != 1) {
      return false;
    }
  }
  return true;
}

std::unordered_map<const Node*, const Value*> handlers_of_sparse_gradients(const Graph& graph) {
  std::unordered_map<const Node*, const Value*> handlers;
  for (const Node* node : graph.ordered_nodes()) {
    const Node* reader = node;
    for (const Value* values = sparse_values_of(*node); values != nullptr;) {
      handlers[reader] = values;
      bool serves_other_gradients = false;
      for (const Use& use : values->uses()) {
        if (starts_norm(*use.node)) handlers[use.node] = values;
        serves_other_gradients = serves_other_gradients || !handlers.contains(use.node);
      }
      reader = &values->producer();
      values = serves_other_gradients ? nullptr : main_input(*reader);
    }
  }
  return handlers;
}

}  // namespace graphmill::sharing
