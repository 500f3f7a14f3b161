#include "passes/data_parallel/gradients.h"

#include <algorithm>
#include <ranges>

#include "ops/elementwise/unary.h"
#include "ops/indexing/search.h"
#include "ops/shape/movement.h"
#include "ops/shape/shape.h"
#include "ops/shape/strided_slice.h"
#include "ops/state/optimiser.h"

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

const Value* updated_rows_of(const Node& node) {
  if (node.is(ops::optimise) && node.has_input(1)) return &node.input(1);
  return node.is(ops::scatter_variable) ? &node.input(0) : nullptr;
}

bool merges_rows(const Node& node) {
  if (!node.is(ops::unique) || node.output(1).uses().empty()) return false;
  // Slices along another axis are no rows.
  if (node.attributes<UniqueAttributes>().axis != 0) return false;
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

}  // namespace graphmill::parallel
