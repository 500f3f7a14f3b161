#include "import/tensorflow/ties.h"

#include <algorithm>
#include <unordered_set>

#include "flow/frames.h"
#include "ops/shape/shape.h"
#include "ops/state/variables.h"

namespace graphmill::tensorflow {
namespace {

constexpr size_t longest_unjoined_list = 4;

std::vector<Value*> unused_among(std::span<Value* const> inputs, const Nodes& added,
                                 const std::vector<Value*>& outputs) {
  std::unordered_set<const Value*> used;
  // Of several outputs, each must follow the inputs that the others pass on.
  if (outputs.size() == 1) used.insert(outputs.front());
  for (const Node* node : added) used.insert(node->inputs().begin(), node->inputs().end());
  std::vector<Value*> unused(inputs.begin(), inputs.end());
  std::erase_if(unused, [&](const Value* input) { return used.contains(input); });
  return unused;
}

}  // namespace

bool Ties::binds(const Node& node) const {
  if (has_frames_) return node.op().has_effects || node.is(ops::input) || is_frame_op(node);
  return node.is(ops::read_variable) ? has_updates_ : node.op().has_effects;
}

Node& Ties::add_identity(Value& value, const std::vector<std::string>& sources) {
  Node& identity = graph_.add(ops::identity, {&value});
  identity.sources = sources;
  return identity;
}

Nodes Ties::to(std::span<Value* const> values) {
  Nodes nodes;
  for (Value* value : values) {
    Node& producer = value->producer();
    if (!is_bound(producer)) continue;
    if (producer.is(ops::route) && !ports_.contains(value)) {
      ports_[value] = &add_identity(*value, producer.sources);
      settle(*ports_[value]);
    }
    nodes.push_back(producer.is(ops::route) ? ports_[value] : &producer);
  }
  return nodes;
}

Nodes Ties::joined(Nodes nodes, const std::string& source) {
  std::erase_if(nodes, [&](const Node* node) { return !is_bound(*node); });
  std::ranges::sort(nodes, {}, &Node::id);
  nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
  if (nodes.size() <= longest_unjoined_list) return nodes;
  Node& join = graph_.add(ops::no_op, {});
  join.sources = {source};
  settle(join, nodes);
  return {&join};
}

void Ties::settle(Node& node, const Nodes& before) {
  for (Node* earlier : before) graph_.add_control_edge(*earlier, node);
  bound_.resize(graph_.id_limit());
  bound_[node.id()] =
      binds(node) ||
      std::ranges::any_of(node.control_inputs(), [&](const Node* input) { return is_bound(*input); }) ||
      std::ranges::any_of(
          node.inputs(), [&](const Value* input) { return input != nullptr && is_bound(input->producer()); });
}

Nodes Ties::settle_all(const std::string& source, Nodes added, std::span<Value* const> inputs,
                       const Nodes& controls, std::vector<Value*>& outputs) {
  Nodes waits = to(unused_among(inputs, added, outputs));
  waits.insert(waits.end(), controls.begin(), controls.end());
  waits = joined(std::move(waits), source);

  const std::unordered_set<const Node*> is_added(added.begin(), added.end());
  std::unordered_set<const Node*> gives_output;
  for (Value*& output : outputs) {
    if (output == nullptr) continue;
    if (!is_added.contains(&output->producer()) && (has_frames_ || !waits.empty()))
      output = &added.emplace_back(&add_identity(*output, {source}))->output();
    gives_output.insert(&output->producer());
  }

  // For each node that follows `waits`: whether it follows a bound input too.
  std::unordered_map<const Node*, bool> follows_input;
  std::optional<Nodes> all_inputs;
  Nodes done;
  for (Node* node : added) {
    const bool is_seen = gives_output.contains(node) || node->op().has_effects;
    if (node->is(ops::constant) && !is_seen) continue;
    bool has_waited = false;
    bool is_tied = false;
    for (const Value* input : node->inputs()) {
      if (input == nullptr) continue;
      const auto earlier = follows_input.find(&input->producer());
      has_waited = has_waited || earlier != follows_input.end();
      is_tied = is_tied || (earlier != follows_input.end() ? earlier->second : is_bound(input->producer()));
    }
    settle(*node, has_waited ? Nodes() : waits);
    if (is_seen && !is_tied) {
      if (!all_inputs) all_inputs = joined(to(inputs), source);
      settle(*node, *all_inputs);
    }
    follows_input[node] = is_tied || is_seen;
    // A read is done when its consumer is. An edge from the read itself could pass for part of an update.
    if (node->op().has_effects && !node->is(ops::read_variable)) done.push_back(node);
  }
  for (const Value* output : outputs) {
    if (output != nullptr) done.push_back(&output->producer());
  }
  return done.empty() ? waits : done;
}

}  // namespace graphmill::tensorflow
