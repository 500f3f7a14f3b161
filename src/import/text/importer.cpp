#include "import/text/importer.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "base/error_context.h"
#include "flow/effect_order.h"
#include "flow/frames.h"
#include "import/summary_warning.h"
#include "ir/rewriter.h"
#include "ir/text.h"
#include "ir/verifier.h"
#include "ops/control/control_flow.h"
#include "ops/elementwise/aliases.h"
#include "ops/shape/shape.h"
#include "ops/state/summary.h"
#include "ops/state/variables.h"
#include "ops/upgrade.h"

namespace graphmill {
namespace {

// By id: what the outputs and targets depend on, back edges included.
std::vector<bool> needed_nodes(const Graph& graph) {
  std::vector<const Node*> waiting;
  std::multimap<std::string_view, const Node*> back_edges;
  for (const Node* node : graph.ordered_nodes()) {
    if (node->is_target || node->is(ops::output)) waiting.push_back(node);
    if (node->is(ops::next_iteration))
      back_edges.emplace(node->attributes<BackEdgeAttributes>().back_edge, node);
  }
  std::vector<bool> is_needed(graph.id_limit());
  while (!waiting.empty()) {
    const Node& node = *waiting.back();
    waiting.pop_back();
    if (is_needed[node.id()]) continue;
    is_needed[node.id()] = true;
    std::ranges::copy(predecessors_of(node), std::back_inserter(waiting));
    if (!node.is(ops::merge)) continue;
    const auto [first, last] = back_edges.equal_range(node.attributes<BackEdgeAttributes>().back_edge);
    for (const auto& entry : std::ranges::subrange(first, last)) waiting.push_back(entry.second);
  }
  return is_needed;
}

bool only_watches(const Node& node) {
  if (subgraphs_of(node).empty())
    return !node.op().has_effects || node.is(ops::read_variable) || node.is(ops::summary) ||
           node.is(ops::output);
  return std::ranges::all_of(subgraphs_of(node), [](const Subgraph& graph) {
    return std::ranges::all_of(graph->ordered_nodes(),
                               [](const Node* inner) { return only_watches(*inner); });
  });
}

// Makes targets of the summaries that need no further feed or effect, and returns the others.
std::vector<std::string> select_summaries(const std::vector<Node*>& nodes, const std::vector<bool>& is_needed,
                                          const ImportRequest& request) {
  std::vector<const Node*> obstacles(is_needed.size());
  std::vector<std::string> left_out;
  for (Node* node : nodes) {
    if (is_needed[node->id()]) continue;
    const Node*& obstacle = obstacles[node->id()];
    if (node->is(ops::input) ? !request.feeds.contains(node->output().name) : !only_watches(*node))
      obstacle = node;
    for (const Node* before : predecessors_of(*node)) {
      if (obstacles[before->id()] != nullptr) obstacle = obstacles[before->id()];
    }
    if (!node->is(ops::summary)) continue;
    node->is_target = obstacle == nullptr;
    if (obstacle != nullptr)
      left_out.push_back(fmt::format("'{}' needs '{}'", node->output().name, obstacle->output().name));
  }
  return left_out;
}

class Cutter {
 public:
  explicit Cutter(Graph& graph) : graph_(graph) {
    for (const Node* node : graph.ordered_nodes()) {
      for (int index = 0; index < node->output_count(); ++index)
        values_[node->output(index).name] = &node->output(index);
      if (node->is(ops::trans_shape) || node->is(ops::memcpy) || node->is(ops::shape_value))
        names_symbols_ = true;
    }
    // A signature may name an input as some inner value is named.
    for (const Node* input : graph.inputs()) values_[input->output().name] = &input->output();
  }

  void fetch(const std::vector<std::string>& names) {
    const std::vector<Node*> old_outputs = graph_.outputs();
    for (const std::string& name : names) {
      const auto output = std::ranges::find(
          old_outputs, name, [](const Node* node) { return node->attributes<OutputAttributes>().name; });
      graph_.add_output(name, output != old_outputs.end() ? (*output)->input(0) : *find(name));
    }
    for (Node* output : old_outputs) graph_.erase(*output);
  }

  void fix_shape(const std::string& name, const Dims& shape) {
    const Value& value = *find(name);
    const TensorType type{value.type().element, shape};
    if (contradict(type, value.type()))
      fail(ErrorKind::bad_input, "input '{}' must be {}, but is given the shape {}", name,
           to_string(value.type()), to_string(shape));
    // Where attributes name symbols, the input has to go on binding them.
    if (value.producer().is(ops::input) && !names_symbols_) replace_by_input(name, type);
  }

  void feed(const std::string& name) {
    Value& value = *find(name);
    if (value.producer().is(ops::input)) {
      value.name = name;
      return;
    }
    TensorType type{value.type().element, value.type().shape};
    for (int axis = 0; type.shape && axis < type.rank(); ++axis) {
      if (!type.dim(axis).is_constant() && !type.dim(axis).symbol_name())
        (*type.shape)[axis] = Dim::unknown();
    }
    replace_by_input(name, type);
  }

  // Drops the effects and targets that neither the outputs nor these targets need.
  void aim_at(const ImportRequest& request) {
    const std::vector<Node*> nodes = graph_.ordered_nodes();
    for (Node* node : nodes) node->is_target = false;
    for (const std::string& name : request.targets) find(name)->producer().is_target = true;
    std::vector<bool> is_needed = needed_nodes(graph_);
    if (request.with_summaries) {
      warn_of_summaries(request, select_summaries(nodes, is_needed, request));
      is_needed = needed_nodes(graph_);
    }
    for (Node* node : std::views::reverse(nodes)) {
      if (!is_needed[node->id()] && !node->is(ops::input)) graph_.erase(*node);
    }
  }

  void drop_unneeded(const ImportRequest& request) {
    const std::vector<Node*> nodes = graph_.ordered_nodes();
    for (Node* node : std::views::reverse(nodes)) {
      const bool is_spare_input = node->is(ops::input) && node->output().uses().empty() &&
                                  !node->has_control_edges() && !names_symbols_ &&
                                  !request.feeds.contains(node->output().name);
      if (is_spare_input || is_unneeded(*node)) graph_.erase(*node);
    }
  }

 private:
  Value*& find(const std::string& name) {
    auto found = values_.find(name);
    if (found == values_.end() && name.ends_with(":0")) found = values_.find(name.substr(0, name.size() - 2));
    if (found == values_.end()) found = values_.find(name + ":0");
    if (found != values_.end()) return found->second;
    std::string inputs;
    for (const Node* input : graph_.inputs())
      inputs += fmt::format("{}'{}'", inputs.empty() ? "" : ", ", input->output().name);
    fail(ErrorKind::bad_input, "the model has no tensor '{}'; its inputs are {}", name,
         inputs.empty() ? "none" : inputs);
  }

  void replace_by_input(const std::string& name, const TensorType& type) {
    Value*& value = find(name);
    Value& input = graph_.add_input(name, type);
    while (!value->uses().empty())
      graph_.set_input(*value->uses().back().node, value->uses().back().index, &input);
    if (value->producer().is(ops::input)) graph_.erase(value->producer());
    value = &input;
  }

  Graph& graph_;
  absl::flat_hash_map<std::string, Value*> values_;
  bool names_symbols_ = false;
};

}  // namespace

void cut_graph(Graph& graph, const ImportRequest& request) {
  if (request.feeds.empty() && request.fetches.empty() && request.shapes.empty() && request.targets.empty())
    return;
  Cutter cutter(graph);
  const bool is_aimed = !request.fetches.empty() || !request.targets.empty();
  if (is_aimed) cutter.fetch(request.fetches);
  for (const auto& feed : request.feeds) cutter.feed(feed.first);
  for (const auto& [name, shape] : request.shapes) cutter.fix_shape(name, shape);
  if (is_aimed) cutter.aim_at(request);
  cutter.drop_unneeded(request);
  for (Node* node : graph.ordered_nodes()) {
    // The marks were made for the uncut graph.
    node->in_place_input.reset();
    with_context(describe(*node), [&] { graph.update_types(*node); });
  }
  verify(graph);
}

Graph import_text(const ModelSource& source, const ImportRequest& request) {
  Graph graph = parse_graph(source.open().bytes, readable_ops(), op_aliases());
  cut_graph(graph, request);
  return graph;
}

ModelSummary summarise_text(const ModelSource& source, const ImportRequest& request) {
  const Graph graph = import_text(source, request);
  ModelSummary summary = summarise_graph(graph);
  summary.format = "Graphmill text";
  std::map<std::string, TensorType> variables;
  for (const Node* node : graph.ordered_nodes()) {
    if (!node->is(ops::read_variable) && !node->is(ops::assign_variable)) continue;
    const auto& [name, type] = node->attributes<VariableAttributes>();
    variables.emplace(name, type);
  }
  for (const auto& [name, type] : variables) summary.variables.push_back({name, type});
  return summary;
}

ModelSummary summarise_graph(const Graph& graph) {
  ModelSummary summary;
  for (const Node* node : graph.ordered_nodes()) {
    if (node->is(ops::input)) {
      summary.inputs.push_back({node->output().name, node->output().type()});
    } else if (node->is(ops::output)) {
      summary.outputs.push_back({node->attributes<OutputAttributes>().name, node->input(0).type()});
    } else if (node->is(ops::constant)) {
      summary.weight_bytes += node->output().constant()->bytes();
    } else {
      ++summary.op_counts[std::string(node->op().name)];
    }
  }
  return summary;
}

}  // namespace graphmill
