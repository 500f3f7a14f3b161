#include "ir/rewriter.h"

#include <algorithm>
#include <set>

namespace graphmill {
namespace {

// Enough for any fused pattern, and a bound on what long chains of rewrites pile up.
constexpr size_t max_sources = 32;

// What erased nodes leave to the nodes that take their place.
struct Legacy {
  // Consumers before producers.
  std::vector<const Node*> erased;
  std::vector<Node*> control_inputs;
  // Producers that the erased nodes read, and that live on.
  std::vector<Node*> survivors;
};

// Erases the node, and then each producer that nothing else needs.
Legacy erase_upwards(Graph& graph, Node& first, std::vector<Node*>& touched) {
  Legacy legacy;
  std::vector<Node*> doomed = {&first};
  while (!doomed.empty()) {
    Node& node = *doomed.back();
    doomed.pop_back();
    if (node.is_erased()) continue;
    const std::vector<Value*> inputs = node.inputs();
    legacy.control_inputs.insert(legacy.control_inputs.end(), node.control_inputs().begin(),
                                 node.control_inputs().end());
    legacy.erased.push_back(&node);
    graph.erase(node);
    for (const Value* input : inputs) {
      if (input == nullptr) continue;
      (is_unneeded(input->producer()) ? doomed : legacy.survivors).push_back(&input->producer());
      // A value's last remaining reader may now be able to absorb it.
      if (input->uses().size() == 1) touched.push_back(input->uses().front().node);
    }
  }
  touched.insert(touched.end(), legacy.survivors.begin(), legacy.survivors.end());
  std::erase_if(legacy.survivors, [](const Node* node) { return node->is_erased(); });
  return legacy;
}

// Producers come first, so that a fused node is named after the product that it grew from. A producer that
// comes back as another heir, as a transpose does when it moves down a chain, takes its names there.
void inherit_sources(Node& heir, const Legacy& legacy, const std::set<const Op*>& heir_ops) {
  for (size_t index = legacy.erased.size(); index-- > 0;) {
    const Node& old = *legacy.erased[index];
    const bool is_incidental = index > 0 && (old.input_count() == 0 || heir.input_count() == 0);
    const bool has_other_heir = index > 0 && !heir.is(old.op()) && heir_ops.contains(&old.op());
    if (is_incidental || has_other_heir) continue;
    for (const std::string& source : old.sources) {
      if (heir.sources.size() < max_sources && std::ranges::count(heir.sources, source) == 0)
        heir.sources.push_back(source);
    }
  }
}

// The replaced node's own, or else that of the work that was fused into it.
std::string label_of(const Legacy& legacy) {
  const auto labelled = std::ranges::find_if(legacy.erased, [&](const Node* node) {
    return !node->stream_label.empty() && (node == legacy.erased.front() || node->input_count() > 0);
  });
  return labelled != legacy.erased.end() ? (*labelled)->stream_label : "";
}

}  // namespace

bool is_unneeded(const Node& node) {
  if (node.is_erased() || node.is(ops::input) || node.op().has_effects) return false;
  if (node.is_target || !node.control_outputs().empty()) return false;
  for (int index = 0; index < node.output_count(); ++index) {
    if (!node.output(index).uses().empty()) return false;
  }
  return true;
}

std::vector<Node*> Rewriter::own_nodes() const {
  std::vector<Node*> nodes = graph_.ordered_nodes();
  std::erase_if(nodes, [&](const Node* node) { return !owns(*node); });
  return nodes;
}

Value& Rewriter::add(const Op& op, std::vector<Value*> inputs, Attributes attributes) {
  Node& node = graph_.add(op, std::move(inputs), std::move(attributes));
  if (partition_) node.engine = *partition_;
  added_.push_back(&node);
  return node.output();
}

Value& Rewriter::constant(Tensor tensor) {
  return add(ops::constant, {}, ConstantAttributes{std::move(tensor)});
}

void Rewriter::replace(Node& node, Value& replacement) {
  Value* const only = &replacement;
  replace(node, {&only, 1});
}

void Rewriter::replace(Node& node, std::span<Value* const> replacements) {
  GRAPHMILL_ASSERT(owns(node));
  GRAPHMILL_ASSERT(static_cast<int>(replacements.size()) == node.output_count());
  std::vector<Node*> heirs(added_.begin() + static_cast<int>(added_before_last_replacement_), added_.end());
  added_before_last_replacement_ = added_.size();

  std::vector<Node*> followers = node.control_outputs();
  bool bypasses = false;
  for (int index = 0; index < node.output_count(); ++index) {
    Value& old = node.output(index);
    if (replacements[index] == nullptr) continue;
    Value& replacement = *replacements[index];
    Node& producer = replacement.producer();
    GRAPHMILL_ASSERT(!producer.is_erased() && &producer != &node &&
                     !contradict(old.type(), replacement.type()));
    const bool is_heir = !heirs.empty() && producer.id() >= heirs.front()->id();
    bypasses = bypasses || !is_heir;
    if (is_heir && replacement.name.empty()) replacement.name = old.name;
    producer.is_target = producer.is_target || node.is_target;
    for (Node* after : node.control_outputs()) graph_.add_control_edge(producer, *after);
    while (!old.uses().empty()) {
      const Use use = old.uses().back();
      graph_.set_input(*use.node, use.index, &replacement);
      followers.push_back(use.node);
    }
    touched_.push_back(&producer);
  }
  touched_.insert(touched_.end(), followers.begin(), followers.end());

  const std::vector<Node*> control_outputs = node.control_outputs();
  const Legacy legacy = erase_upwards(graph_, node, touched_);
  std::erase_if(heirs, [](const Node* heir) { return heir->is_erased(); });
  std::set<const Op*> heir_ops;
  for (const Node* heir : heirs) heir_ops.insert(&heir->op());
  const std::string label = label_of(legacy);
  for (Node* heir : heirs) {
    inherit_sources(*heir, legacy, heir_ops);
    if (heir->stream_label.empty()) heir->stream_label = label;
    for (Node* before : legacy.control_inputs) graph_.add_control_edge(*before, *heir);
  }
  if (!bypasses) return;
  // An old value's producer cannot be made to wait, so whatever followed the node waits in its place.
  for (Node* before : legacy.control_inputs) {
    for (Node* follower : followers) graph_.add_control_edge(*before, *follower);
  }
  for (Node* after : control_outputs) {
    for (Node* before : legacy.survivors) {
      if (!before->is(ops::constant) || before->has_control_edges()) graph_.add_control_edge(*before, *after);
    }
  }
}

void Rewriter::replace_graph(Graph graph) {
  finish_rewrite();
  graph.state = graph_.state;
  graph.rights = graph_.rights;
  graph.listener = graph_.listener;
  graph_ = std::move(graph);
}

void Rewriter::erase(Node& node) {
  graph_.erase(node);
}

bool Rewriter::update_types(Node& node) {
  if (!graph_.update_types(node)) return false;
  touched_.push_back(&node);
  for (int index = 0; index < node.output_count(); ++index) {
    for (const Use& use : node.output(index).uses()) touched_.push_back(use.node);
  }
  return true;
}

void Rewriter::add_control_edge(Node& before, Node& after) {
  graph_.add_control_edge(before, after);
}

void Rewriter::set_input(Node& node, int index, Value& value) {
  if (node.has_input(index)) touched_.push_back(&node.input(index).producer());
  graph_.set_input(node, index, &value);
  touched_.push_back(&node);
}

void Rewriter::place(Node& node, std::string_view engine) {
  node.engine = engine;
}

void Rewriter::mark_in_place(Node& node, std::optional<int> input) {
  node.in_place_input = input;
}

std::vector<Node*> Rewriter::finish_rewrite() {
  for (size_t index = added_.size(); index-- > 0;) {
    if (is_unneeded(*added_[index])) graph_.erase(*added_[index]);
  }
  std::vector<Node*> changed = std::exchange(added_, {});
  added_before_last_replacement_ = 0;
  changed.insert(changed.end(), touched_.begin(), touched_.end());
  touched_.clear();
  std::erase_if(changed, [](const Node* node) { return node->is_erased(); });
  return changed;
}

}  // namespace graphmill
