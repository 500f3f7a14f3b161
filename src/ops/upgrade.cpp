#include "ops/upgrade.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/error_context.h"
#include "ir/graph_copy.h"
#include "ops/compose/rewrite_composer.h"
#include "ops/control/control_flow.h"
#include "ops/data/ops.h"
#include "ops/op_set.h"
#include "ops/retired_ops.h"
#include "ops/state/random.h"

namespace graphmill {
namespace {

const RetiredOp* retirement_of(const Node* node) {
  const std::span<const RetiredOp> table = retired_ops();
  const auto found =
      std::ranges::find_if(table, [&](const RetiredOp& retired) { return node->is(retired.op); });
  return found != table.end() ? &*found : nullptr;
}

void replace_retired_ops(Graph& graph) {
  Rewriter rewriter(graph);
  compose::RewriteComposer composer(rewriter);
  for (Node* node : graph.ordered_nodes()) {
    // A retired op's type rule loses symbolic sizes, so its readers may learn more now.
    with_context(describe(*node), [&] { graph.update_types(*node); });
    if (const RetiredOp* retired = retirement_of(node))
      rewriter.replace(*node, retired->expand(composer, node->inputs(), node->fields()));
  }
  graph.sweep();
}

class Migration {
 public:
  // Unset if nothing changes.
  std::optional<Graph> of(const Graph& graph) {
    const std::vector<Node*> nodes = graph.ordered_nodes();
    std::map<const Node*, Attributes> changed;
    const std::set<int64_t> seeds = possible_seeds(nodes);
    for (const Node* node : nodes) {
      // Release 0.1 does not say which random nodes are unseeded. Those have their name's hash as the seed.
      if (node->is(ops::advance_counter)) {
        const auto& [name, is_unseeded] = node->attributes<CounterAttributes>();
        if (!is_unseeded && seeds.contains(seed_of_name(name))) changed[node] = CounterAttributes{name, true};
      }
      visit_subgraphs<SubgraphAttributes>(*node, changed);
      visit_subgraphs<DatasetAttributes>(*node, changed);
      visit_subgraphs<IteratorAttributes>(*node, changed);
    }
    if (changed.empty() && std::ranges::none_of(nodes, retirement_of)) return std::nullopt;
    Graph migrated = rebuilt(graph, changed);
    replace_retired_ops(migrated);
    return migrated;
  }

 private:
  static std::set<int64_t> possible_seeds(const std::vector<Node*>& nodes) {
    std::set<int64_t> seeds;
    for (const Node* node : nodes) {
      const Tensor* value = node->is(ops::constant) ? node->output().constant() : nullptr;
      if (value != nullptr && is_integer(value->type) && value->bytes() == sizeof(int64_t) &&
          value->size() == 1)
        seeds.insert(*value->as<int64_t>());
    }
    return seeds;
  }

  template <typename Fields>
  void visit_subgraphs(const Node& node, std::map<const Node*, Attributes>& changed) {
    if (node.fields().type() != typeid(Fields)) return;
    Fields fields = node.attributes<Fields>();
    for (Subgraph& inner : fields.graphs) {
      if (!subgraphs_.contains(inner)) {
        std::optional<Graph> migrated = of(*inner);
        subgraphs_[inner] = migrated ? std::make_shared<const Graph>(std::move(*migrated)) : inner;
      }
      inner = subgraphs_[inner];
    }
    if (fields.graphs != node.attributes<Fields>().graphs) changed[&node] = std::move(fields);
  }

  static Graph rebuilt(const Graph& graph, const std::map<const Node*, Attributes>& changed) {
    GraphCopy copy(graph);
    for (const Node* node : graph.ordered_nodes()) {
      // The second seed is the last input but one.
      const bool draws = (node->is(ops::shuffle_dataset) || node->is(ops::random_dataset)) &&
                         node->input_count() == node->op().required_inputs;
      const Node* counter = draws ? &node->input(node->input_count() - 2).producer() : nullptr;
      std::vector<Value*> inputs = copy.inputs_of(*node);
      if (draws && counter->is(ops::advance_counter) && changed.contains(counter))
        inputs.push_back(&copy.graph.add_constant(Tensor::from_integers(ElementType::int64, {}, {1})));
      copy.substitute(*node, node->op(), std::move(inputs),
                      changed.contains(node) ? changed.at(node) : node->fields());
      copy.copy_control_inputs(*node);
    }
    copy.graph.state = graph.state;
    copy.graph.rights = graph.rights;
    return std::move(copy.graph);
  }

  std::map<Subgraph, Subgraph> subgraphs_;
};

}  // namespace

OpList readable_ops() {
  OpList ops = all_ops();
  for (const RetiredOp& retired : retired_ops()) ops.push_back(&retired.op);
  return ops;
}

void upgrade(Graph& graph) {
  if (std::optional<Graph> migrated = Migration().of(graph)) graph = std::move(*migrated);
}

}  // namespace graphmill
