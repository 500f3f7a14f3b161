#include "ops/state_access.h"

#include <absl/functional/function_ref.h>

#include <algorithm>

#include "ops/control/control_flow.h"
#include "ops/control/end_of_sequence.h"
#include "ops/data/ops.h"
#include "ops/state/random.h"
#include "ops/state/variables.h"

namespace graphmill {
namespace {

// A dataset's function may read any variable. Updates share this part, and an ungated read takes it whole.
constexpr const char* any_variable = "*";

// An EndOfSequence keeps the updates away from the read before it.
bool is_ungated_read(const Node& node) {
  if (!node.is(ops::get_next)) return node.is(ops::get_next_optional);
  return std::ranges::none_of(node.output(node.output_count() - 1).uses(),
                              [](const Use& use) { return use.node->is(ops::end_of_sequence); });
}

// An op finds its part of the state by a name among its attributes. Taking any text for one is on the safe
// side.
class NameFinder final : public AttributeVisitor {
 public:
  explicit NameFinder(StateAccesses& accesses) : accesses_(accesses) {}

  using AttributeVisitor::field;
  void field(std::string_view /*name*/, std::string& value) override { accesses_[value] = true; }
  void field(std::string_view /*name*/, bool& /*value*/) override {}
  void field(std::string_view /*name*/, int64_t& /*value*/) override {}
  void field(std::string_view /*name*/, float& /*value*/) override {}
  void field(std::string_view /*name*/, Shape& /*value*/) override {}
  void field(std::string_view /*name*/, Dims& /*value*/) override {}
  void field(std::string_view /*name*/, ElementType& /*value*/) override {}
  void field(std::string_view /*name*/, TensorType& /*value*/) override {}
  void field(std::string_view /*name*/, Tensor& /*value*/) override {}

 private:
  size_t choose(std::string_view /*name*/, size_t index,
                std::span<const std::string_view> /*names*/) override {
    return index;
  }

  StateAccesses& accesses_;
};

void for_each_effect(const Node& node, absl::FunctionRef<void(const Node&)> visit) {
  if (!node.op().has_effects || node.is(ops::output)) return;
  if (subgraphs_of(node).empty()) visit(node);
  for (const Subgraph& graph : subgraphs_of(node)) {
    for (const Node* inner : graph->ordered_nodes()) for_each_effect(*inner, visit);
  }
}

void add_accesses(const Node& node, StateAccesses& accesses) {
  const Op& op = node.op();
  if (op.updated_variables != nullptr) {
    for (const std::string& name : op.updated_variables(node.fields())) accesses[name] = true;
    accesses.emplace(any_variable, false);
  } else if (node.fields().type() == typeid(VariableAttributes) && !op.is_update) {
    accesses.emplace(node.attributes<VariableAttributes>().name, false);
    return;
  } else if (!node.is(ops::advance_counter)) {
    accesses[""] = true;
  }
  if (is_ungated_read(node)) accesses[any_variable] = true;
  NameFinder finder(accesses);
  node.fields().visit(finder);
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
    if (effect.op().updated_variables != nullptr)
      std::ranges::copy(effect.op().updated_variables(effect.fields()), std::back_inserter(names));
  });
  return names;
}

}  // namespace graphmill
