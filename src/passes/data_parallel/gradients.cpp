#include "passes/data_parallel/gradients.h"

#include <algorithm>
#include <ranges>

#include "ops/indexing/scatter.h"
#include "ops/indexing/search.h"
#include "passes/data_parallel/facts.h"

namespace graphmill::parallel {

std::unordered_set<const Value*> values_that_shape_variables(const Graph& graph,
                                                             const std::vector<bool>& marked_outputs) {
  std::unordered_set<const Value*> values;
  for (size_t index = 0; index < marked_outputs.size() && index < graph.outputs().size(); ++index) {
    if (marked_outputs[index]) values.insert(&graph.outputs()[index]->input(0));
  }
  const std::vector<Node*> nodes = graph.ordered_nodes();
  for (const Node* node : std::views::reverse(nodes)) {
    const bool is_marked = node->output_count() > 0 && values.contains(&node->output());
    const Op& op = node->op();
    const bool is_dense_update = op.updated_variables != nullptr && updated_rows_of(*node) == nullptr;
    const bool keeps_all = op.movement == Movement::rearranges || op.movement == Movement::embeds;
    if (is_marked && (op.is_elementwise || keeps_all)) {
      const std::vector<Value*> parts =
          inputs_among(*node, op.is_elementwise ? all_inputs : op.copied_inputs);
      values.insert(parts.begin(), parts.end());
    } else if (is_dense_update) {
      values.insert(&node->input(0));
    }
  }
  return values;
}

const Value* updated_rows_of(const Node& node) {
  const std::optional<int> input = node.op().row_indices_input;
  return input && node.has_input(*input) ? &node.input(*input) : nullptr;
}

bool merges_rows(const Node& node) {
  if (!node.is(ops::unique) || node.output(1).uses().empty()) return false;
  // Slices along another axis are no rows.
  if (node.attributes<UniqueAttributes>().axis != 0) return false;
  std::vector<Use> uses = node.output(1).uses();
  while (!uses.empty()) {
    const auto [user, index] = uses.back();
    uses.pop_back();
    if (keeps_numbers(*user) && index == 0) {
      std::ranges::copy(user->output().uses(), std::back_inserter(uses));
    } else if (!user->is(ops::segment_reduce) || index != 1) {
      return false;
    }
  }
  return true;
}

}  // namespace graphmill::parallel
