// A variable that a model never updates is a constant, which can be folded and packed.
#include <set>

#include "ir/graph_copy.h"
#include "ir/resources.h"
#include "ops/control/control_flow.h"
#include "ops/state/variables.h"
#include "passes/pass.h"

namespace graphmill {
namespace {

class Freezer {
 public:
  explicit Freezer(const Graph& root) : state_(*root.state) { find_updates(root); }

  Graph frozen(const Graph& graph) {
    GraphCopy copy(graph);
    for (const Node* node : graph.ordered_nodes()) {
      if (const Tensor* value = frozen_value(*node)) {
        copy.substitute(*node, ops::constant, {}, ConstantAttributes{*value});
        ++changes;
      } else if (subgraphs_of(*node).empty()) {
        copy.copy(*node);
      } else {
        SubgraphAttributes attributes;
        for (const Subgraph& inner : subgraphs_of(*node))
          attributes.graphs.push_back(std::make_shared<Graph>(frozen(*inner)));
        copy.substitute(*node, node->op(), copy.inputs_of(*node), attributes);
      }
      copy.copy_control_inputs(*node);
    }
    return std::move(copy.graph);
  }

  int changes = 0;

 private:
  void find_updates(const Graph& graph) {
    for (const Node* node : graph.ordered_nodes()) {
      if (const auto list = node->op().updated_variables) {
        for (const std::string& name : list(node->fields())) updated_.insert(name);
      }
      for (const Subgraph& inner : subgraphs_of(*node)) find_updates(*inner);
    }
  }

  // A read that would fail stays, and says why if it is ever reached.
  const Tensor* frozen_value(const Node& node) {
    if (!node.is(ops::read_variable)) return nullptr;
    const auto& attributes = node.attributes<VariableAttributes>();
    auto& variable = state_.named<Variable>(attributes.name);
    if (updated_.contains(attributes.name) || !variable.value || !fits(*variable.value, attributes.type))
      return nullptr;
    // The constant shares the elements, so another graph's update has to copy them first.
    variable.is_writable = false;
    return &*variable.value;
  }

  State& state_;
  std::set<std::string> updated_;
};

int freeze(Rewriter& rewriter) {
  if (!rewriter.graph().state) return 0;
  Freezer freezer(rewriter.graph());
  Graph graph = freezer.frozen(rewriter.graph());
  if (freezer.changes > 0) rewriter.replace_graph(std::move(graph));
  return freezer.changes;
}

}  // namespace

const Pass passes::freeze_variables = {.name = "freeze-variables", .run = freeze};

}  // namespace graphmill
