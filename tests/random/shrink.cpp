#include "random/shrink.h"

#include <algorithm>

#include "flow/frames.h"
#include "ir/graph_copy.h"
#include "ir/rewriter.h"
#include "ir/text.h"
#include "random/builder.h"

namespace graphmill::random_graphs {
namespace {

// Changes the graph at one node, and perhaps the feeds. Fails where it does not apply.
using Edit = void (*)(Graph& graph, Node& node, Trial& trial);

void redirect(Graph& graph, Value& from, Value& to) {
  for (const Use& use : std::vector<Use>(from.uses())) graph.set_input(*use.node, use.index, &to);
}

void keep_only_output(Graph& graph, Node& node, Trial& /*trial*/) {
  need(node.is(ops::output));
  for (Node* output : std::vector(graph.outputs())) {
    if (output != &node) graph.erase(*output);
  }
}

void fetch_alone(Graph& graph, Node& node, Trial& trial) {
  need(node.output_count() > 0 && element_of(node.output()) != ElementType::handle);
  keep_only_output(graph, graph.add_output("y", node.output()), trial);
}

// Also for an effect or an input that nothing reads.
void drop(Graph& graph, Node& node, Trial& /*trial*/) {
  for (int index = 0; index < node.output_count(); ++index) need(node.output(index).uses().empty());
  // A loop would be left without a way on.
  need(!node.is(ops::next_iteration));
  graph.erase(node);
}

// Without their back edges, the loops that nothing reads fall away. Where one is read, the fault changes.
void drop_loops(Graph& graph, Node& node, Trial& /*trial*/) {
  need(node.is(ops::next_iteration));
  for (Node* other : graph.ordered_nodes()) {
    if (other->is(ops::next_iteration)) graph.erase(*other);
  }
}

void bypass(Graph& graph, Node& node, Trial& /*trial*/) {
  // A loop without its increment would never end.
  need(node.output_count() == 1 && !is_frame_op(node) && element_of(node.output()) != ElementType::int32);
  const auto input = std::ranges::find_if(node.inputs(), [&](const Value* value) {
    return value != nullptr && same_type(value->type(), node.output().type());
  });
  need(input != node.inputs().end());
  redirect(graph, node.output(), **input);
}

// Feeds what the reference computes there.
void cut(Graph& graph, Node& node, Trial& trial) {
  need(node.input_count() > 0 && node.output_count() > 0 && element_of(node.output()) != ElementType::handle);
  const std::string name = "cut_" + node.output().name;
  Node& output = graph.add_output(name, node.output());
  const Outcomes outcomes =
      reference_outcomes({.text = print_graph(graph), .feeds = trial.feeds, .variables = trial.variables});
  graph.erase(output);
  for (size_t run = 0; run < trial.feeds.size(); ++run) {
    need(run + 1 < outcomes.size() && !outcomes[run + 1].error);
    trial.feeds[run][name] = outcomes[run + 1].results.at(name);
  }
  TensorType type = {element_of(node.output()), shape_of(node.output())};
  for (Dim& dim : *type.shape) dim = dim.is_constant() || dim.symbol_name() ? dim : Dim::unknown();
  redirect(graph, node.output(), graph.add_input(name, type));
}

void drop_notes(Graph& graph, Node& node, Trial& /*trial*/) {
  need(node.output_count() > 0 && !node.op().has_effects &&
       (node.has_control_edges() || node.is_target || !node.stream_label.empty()));
  Node& plain = graph.add(node.op(), node.inputs(), node.fields());
  need(!plain.is(ops::input));
  for (int index = 0; index < node.output_count(); ++index) {
    plain.output(index).name = node.output(index).name;
    redirect(graph, node.output(index), plain.output(index));
  }
  graph.erase(node);
}

void drop_unneeded(Graph& graph) {
  const std::vector<Node*> nodes = graph.ordered_nodes();
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if (is_unneeded(**node)) graph.erase(**node);
  }
}

// Each accepted edit lowers this.
int64_t weight_of(const Graph& graph) {
  int64_t weight = 0;
  for (const Node* node : graph.ordered_nodes())
    weight += 2 + node->input_count() + std::ssize(node->control_inputs()) + (node->is_target ? 1 : 0) +
              (node->stream_label.empty() ? 0 : 1);
  return weight;
}

class Shrinker {
 public:
  Shrinker(Trial trial, const PipelineOptions& options, int patience)
      : best_(std::move(trial)), options_(options), patience_(patience), kind_(kind_of(best_)) {}

  Trial shrink() {
    for (bool has_shrunk = !kind_.empty(); has_shrunk;) {
      has_shrunk = false;
      for (const Edit edit : {keep_only_output, fetch_alone, drop, drop_loops, drop_notes, bypass, cut})
        has_shrunk = apply_everywhere(edit) || has_shrunk;
      simplify_settings();
    }
    return best_;
  }

 private:
  void try_change(absl::FunctionRef<void(Trial&)> change) {
    Trial candidate = best_;
    change(candidate);
    try_candidate(candidate);
  }

  void simplify_settings() {
    if (best_.is_stored) try_change([](Trial& trial) { trial.is_stored = false; });
    if (best_.instruction_set > 0) try_change([](Trial& trial) { trial.instruction_set = 0; });
    for (const std::string& name : std::vector(best_.disabled))
      try_change([&](Trial& trial) { std::erase(trial.disabled, name); });
    for (const Feeds& feeds : std::vector(best_.feeds)) {
      if (best_.feeds.size() > 1) try_change([&](Trial& trial) { trial.feeds = {feeds}; });
    }
  }

  bool apply_everywhere(Edit edit) {
    bool has_shrunk = false;
    for (size_t position = 0; position < graph_of(best_).ordered_nodes().size(); ++position) {
      while (apply(edit, position)) has_shrunk = true;
    }
    return has_shrunk;
  }

  bool apply(Edit edit, size_t position) {
    Trial candidate = best_;
    return attempt([&] {
      Graph graph = graph_of(best_);
      const std::vector<Node*> nodes = graph.ordered_nodes();
      need(position < nodes.size());
      const int64_t weight = weight_of(graph);
      edit(graph, *nodes[position], candidate);
      drop_unneeded(graph);
      candidate.text = print_graph(graph);
      need(weight_of(graph) < weight && try_candidate(candidate));
    });
  }

  std::string kind_of(const Trial& trial) const {
    Statistics ignored;
    const std::string fault = check(trial, options_, ignored, patience_).value_or("");
    return fault.substr(0, fault.find(':'));
  }

  bool try_candidate(const Trial& candidate) {
    if (kind_of(candidate) != kind_) return false;
    best_ = candidate;
    return true;
  }

  Trial best_;
  const PipelineOptions& options_;
  int patience_;
  std::string kind_;
};

}  // namespace

// Little patience is much faster, but may slip from the fault to a rare rounding.
Trial shrink(const Trial& trial, const PipelineOptions& options) {
  Trial shrunk = Shrinker(trial, options, 8).shrink();
  Statistics ignored;
  return check(shrunk, options, ignored) ? shrunk : Shrinker(trial, options, full_patience).shrink();
}

std::string print_case(const Trial& trial, std::string_view name) {
  std::string text = fmt::format("# case: {}\n", name);
  for (const std::string& disabled : trial.disabled) text += fmt::format("# With --disable {}.\n", disabled);
  if (trial.is_stored) text += "# Through a .gmill file.\n";
  if (trial.instruction_set > 0)
    text += fmt::format("# {} below the best instruction set.\n", trial.instruction_set);
  for (const auto& [variable, value] : trial.variables)
    text += fmt::format("# {} starts as {}.\n", variable, print_tensor(value));
  text += trial.text.substr(trial.text.find('\n') + 1);
  const Graph graph = graph_of(trial);
  for (const Feeds& feeds : trial.feeds) {
    for (const Node* input : graph.inputs()) {
      text += fmt::format("# {} {}: {}\n", &feeds == trial.feeds.data() ? "feed" : "then",
                          input->output().name, print_tensor(feeds.at(input->output().name)));
    }
  }
  return text;
}

}  // namespace graphmill::random_graphs
