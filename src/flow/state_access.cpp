#include "flow/state_access.h"

#include <absl/functional/function_ref.h>

#include <algorithm>

#include "ir/boundary_ops.h"
#include "ir/subgraphs.h"

namespace graphmill {
namespace {

// A dataset's function may read any variable. Updates share this part, and an ungated read takes it whole.
constexpr const char* any_variable = "*";

// A gate keeps the updates away from the read before it.
bool is_ungated_read(const Node& node) {
  return node.op().reads_iterator &&
         std::ranges::none_of(node.output(node.output_count() - 1).uses(),
                              [](const Use& use) { return use.node->op().is_gate; });
}

std::vector<std::string> names_from(std::vector<std::string> (*rule)(const Attributes&),
                                    const Attributes& attributes) {
  return rule != nullptr ? rule(attributes) : std::vector<std::string>();
}

void for_each_effect(const Node& node, absl::FunctionRef<void(const Node&)> visit) {
  if (!node.op().has_effects || node.is(ops::output)) return;
  if (subgraphs_of(node).empty()) visit(node);
  for (const Subgraph& graph : subgraphs_of(node)) {
    for (const Node* inner : graph->ordered_nodes()) for_each_effect(*inner, visit);
  }
}

void add_accesses(const Node& node, StateAccesses& accesses) {
  const Op& op = node.op();
  for (const std::string& name : names_from(op.read_variables, node.fields())) accesses.emplace(name, false);
  for (const std::string& name : names_from(op.advanced_counters, node.fields())) accesses[name] = true;
  for (const std::string& name : names_from(op.updated_variables, node.fields())) {
    accesses[name] = true;
    accesses.emplace(any_variable, false);
  }
  if (op.read_variables == nullptr && op.advanced_counters == nullptr && op.updated_variables == nullptr)
    accesses[""] = true;
  if (is_ungated_read(node)) accesses[any_variable] = true;
}

}  // namespace

StateAccesses state_accesses_of(const Node& node) {
  StateAccesses accesses;
  for_each_effect(node, [&](const Node& effect) { add_accesses(effect, accesses); });
  return accesses;
}

std::vector<std::string> variables_updated_by(const Node& node) {
  std::vector<std::string> names;
  for_each_effect(node, [&](const Node& effect) {
    std::ranges::move(names_from(effect.op().updated_variables, effect.fields()), std::back_inserter(names));
  });
  return names;
}

std::vector<std::string> variables_named_by(const Op& op, const Attributes& attributes) {
  std::vector<std::string> names = names_from(op.read_variables, attributes);
  std::ranges::move(names_from(op.updated_variables, attributes), std::back_inserter(names));
  return names;
}

}  // namespace graphmill
