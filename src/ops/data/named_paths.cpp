#include "ops/data/named_paths.h"

#include <linux/limits.h>

#include <unordered_map>
#include <unordered_set>

#include "base/run_budget.h"
#include "ir/evaluate.h"
#include "ops/control/control_flow.h"
#include "ops/data/decoding.h"
#include "ops/data/pipeline.h"
#include "ops/state/table.h"
#include "ops/state/variables.h"

namespace graphmill {
namespace {

// Null for a node that reads no file.
const Value* path_operand(const Node& node) {
  return node.op().path_input ? &node.input(*node.op().path_input) : nullptr;
}

using data::inner_graphs;

class PathFinder {
 public:
  explicit PathFinder(NamedPaths& paths) : paths_(paths) {}

  void visit(const Graph& graph, const Node* owner) {
    for (const Node* input : graph.inputs()) owners_.emplace(input, owner);
    if (!visited_.insert(&graph).second) return;
    for (const Node* node : graph.ordered_nodes()) {
      fold(*node);
      if (node->is(ops::assign_variable))
        assignments_.emplace(node->attributes<VariableAttributes>().name, node);
      if (const Value* path = path_operand(*node)) readers_.emplace_back(path, node->is(ops::matching_files));
      for (const Subgraph& inner : inner_graphs(*node)) visit(*inner, node);
    }
  }

  void trace_readers() {
    for (const bool are_patterns : {false, true}) {
      std::vector<const Value*> operands;
      for (const auto& [operand, is_pattern] : readers_) {
        if (is_pattern == are_patterns) operands.push_back(operand);
      }
      trace(operands, are_patterns ? paths_.patterns : paths_.files);
    }
  }

 private:
  const Tensor* known(const Value& value) const {
    const auto found = folded_.find(&value);
    return found != folded_.end() ? &found->second : value.constant();
  }

  // A path is often joined from constants.
  void fold(const Node& node) {
    if (node.op().has_effects || node.input_count() == 0 || node.output_count() != 1 ||
        node.output().type().element != ElementType::string || !inner_graphs(node).empty())
      return;
    std::vector<const TensorView*> inputs;
    for (const Value* input : node.inputs()) {
      inputs.push_back(input != nullptr ? known(*input) : nullptr);
      if (input != nullptr && inputs.back() == nullptr) return;
    }
    try {
      const RunBudget::Scope scope(budget_.get());
      folded_[&node.output()] = evaluate(node.op(), inputs, node.fields()).front();
    } catch (const Error&) {
      // Its operands are then listed in its place.
      return;
    }
  }

  // Follows strings and datasets back to the constants that they come from.
  void trace(std::vector<const Value*> waiting, std::set<std::string>& found) {
    std::unordered_set<const Value*> seen;
    const auto follow_inputs = [&](const Node& node) {
      for (const Value* input : node.inputs()) {
        const ElementType element = input != nullptr ? input->type().element : ElementType::boolean;
        if (element == ElementType::string || element == ElementType::handle) waiting.push_back(input);
      }
    };
    while (!waiting.empty()) {
      const Value& value = *waiting.back();
      waiting.pop_back();
      const Node& node = value.producer();
      if (!seen.insert(&value).second || node.is(ops::matching_files)) continue;
      if (const Tensor* strings = known(value)) {
        for (int64_t index = 0; index < strings->size(); ++index) {
          const std::string_view text = strings->string_at(index);
          if (!text.empty() && text.size() < PATH_MAX) found.emplace(text);
        }
      } else if (owners_.contains(&node)) {
        for (auto [owner, end] = owners_.equal_range(&node); owner != end; ++owner) {
          if (owner->second != nullptr) {
            follow_inputs(*owner->second);
          } else {
            paths_.inputs.insert(value.name);
            paths_.has_more = true;
          }
        }
      } else if (node.is(ops::read_variable)) {
        // A SavedModel keeps the paths of its assets in variables.
        auto [assignment, end] = assignments_.equal_range(node.attributes<VariableAttributes>().name);
        paths_.has_more |= assignment == end;
        for (; assignment != end; ++assignment) follow_inputs(*assignment->second);
      } else {
        const bool only_moves = node.op().is_view || (is_data_op(node.op()) && inner_graphs(node).empty());
        paths_.has_more |= !only_moves || path_operand(node) != nullptr;
        if (path_operand(node) == nullptr) follow_inputs(node);
      }
    }
  }

  NamedPaths& paths_;
  std::shared_ptr<RunBudget> budget_ =
      std::make_shared<RunBudget>(RunLimits{.memory_bytes = size_t{256} << 20, .seconds = 10});
  std::unordered_set<const Graph*> visited_;
  // From a subgraph's parameters to the nodes that call it. Null for the model's own inputs.
  std::unordered_multimap<const Node*, const Node*> owners_;
  std::unordered_multimap<std::string, const Node*> assignments_;
  std::unordered_map<const Value*, Tensor> folded_;
  // Each path operand, and whether it is a pattern.
  std::vector<std::pair<const Value*, bool>> readers_;
};

}  // namespace

void add_named_paths(const Graph& graph, NamedPaths& paths) {
  PathFinder finder(paths);
  finder.visit(graph, nullptr);
  finder.trace_readers();
}

}  // namespace graphmill
