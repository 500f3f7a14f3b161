#include "passes/control_flow/structuring/deadness.h"

#include <algorithm>
#include <ranges>

#include "flow/effect_order.h"
#include "passes/control_flow/structuring/frame_nodes.h"

namespace graphmill::structuring {
namespace {

// Bounds the work for each node. Beyond it, nothing is proved.
constexpr size_t max_claims = 32;

// "A and p, or A and B and not p" is "A and p, or A and B". Says whether it could drop a claim of `longer`.
bool drop_opposite_claim(const std::vector<int>& shorter, std::vector<int>& longer) {
  std::vector<int> extra;
  std::ranges::set_difference(shorter, longer, std::back_inserter(extra));
  return extra.size() == 1 && std::erase(longer, extra.front() ^ 1) > 0;
}

void add_nodes_of_frame(const Interpreter::Layout& layout, int frame, std::vector<const Node*>& nodes) {
  for (const Interpreter::Layout::Item& item : layout.frames[frame].items) {
    if (item.node != nullptr) {
      nodes.push_back(item.node);
    } else {
      add_nodes_of_frame(layout, item.frame, nodes);
    }
  }
}

}  // namespace

Deadness::Deadness(const Interpreter::Layout& layout, const std::vector<bool>& may_stall)
    : facts_(layout.graph.id_limit()) {
  const std::vector<Node*> nodes = layout.graph.ordered_nodes();
  for (const Node* node : std::views::reverse(nodes)) pass_need_back(*node);
  for (const Interpreter::Layout::Item& item : layout.frames.front().items) {
    if (item.node != nullptr) {
      visit(*item.node);
    } else {
      visit_loop(layout, item.frame, may_stall);
    }
  }
}

bool Deadness::is_sure(const Node& node) const {
  return loop_of(node) == nullptr && facts_[node.id()].runs_if.empty();
}

bool Deadness::is_sure(const Value& value) const {
  return loop_of(value.producer()) == nullptr && condition_of(value).empty();
}

const Node* Deadness::output_needing(const Value& value) const {
  const auto found = needed_values_.find(&value);
  return found != needed_values_.end() ? found->second : nullptr;
}

const Value& Deadness::original_of(const Value& value) const {
  const Value* original = facts_[value.producer().id()].original;
  return original != nullptr ? *original : value;
}

void Deadness::pass_need_back(const Node& node) {
  const Node* output = node.is(ops::output) ? &node : output_needing(node);
  if (output == nullptr || node.is(ops::merge)) return;
  for (const Value* input : node.inputs()) {
    if (input == nullptr) continue;
    needed_values_[input] = output;
    facts_[input->producer().id()].needed_by = output;
  }
  // An Output gives its value whatever becomes of these.
  if (node.is(ops::output)) return;
  for (const Node* before : node.control_inputs()) facts_[before->id()].needed_by = output;
}

void Deadness::visit(const Node& node) {
  Facts& facts = facts_[node.id()];
  if (facts.needed_by == nullptr)
    facts.runs_if = node.is(ops::merge) ? condition_of_merge(node) : condition_of_inputs(node);
  if (passes_input_on(node)) facts.original = &original_of(node.input(0));
  if (node.is(ops::route)) {
    const auto [known, is_new] = claims_.try_emplace(&original_of(node.input(1)));
    if (is_new) known->second = new_claim();
    facts.claim = known->second;
  }
  facts.is_free =
      !node.op().has_effects && !node.is(ops::input) && !is_frame_op(node) &&
      std::ranges::all_of(predecessors_of(node), [&](const Node* before) { return is_free(*before); });
}

// Its Exits count as outside it, since that is where their values are.
void Deadness::visit_loop(const Interpreter::Layout& layout, int frame, const std::vector<bool>& may_stall) {
  std::vector<const Node*> nodes;
  add_nodes_of_frame(layout, frame, nodes);
  const Node* enter = *std::ranges::find_if(nodes, [](const Node* node) { return node->is(ops::enter); });
  // The nodes inside have no conditions of their own, so this gathers those of what enters.
  Condition entered_if;
  for (const Node* node : nodes) {
    facts_[node->id()].loop = enter;
    narrow(entered_if, condition_of_inputs(*node));
  }
  for (const Node* exit : layout.frames[frame].exits) {
    Facts& facts = facts_[exit->id()];
    facts.loop = nullptr;
    if (facts.needed_by == nullptr)
      facts.runs_if = may_stall[exit->id()] ? Condition{new_claim()} : entered_if;
  }
}

Deadness::Condition Deadness::condition_of(const Value& value) const {
  const Node& producer = value.producer();
  if (loop_of(producer) != nullptr || output_needing(value) != nullptr) return {};
  const Facts& facts = facts_[producer.id()];
  Condition condition = facts.runs_if;
  if (!producer.is(ops::route)) return condition;
  const int claim = facts.claim + (&value == &producer.output(1) ? 1 : 0);
  const auto place = std::ranges::lower_bound(condition, claim);
  if (place == condition.end() || *place != claim) condition.insert(place, claim);
  return condition;
}

Deadness::Condition Deadness::condition_of_inputs(const Node& node) {
  Condition condition;
  for (const Value* input : node.inputs()) {
    if (input != nullptr) narrow(condition, condition_of(*input));
  }
  for (const Node* before : node.control_inputs()) narrow(condition, facts_[before->id()].runs_if);
  return condition;
}

// That of any one input is enough.
Deadness::Condition Deadness::condition_of_merge(const Node& merge) const {
  std::vector<Condition> choices;
  for (const Value* input : merge.inputs() | std::views::take(max_claims))
    choices.push_back(condition_of(*input));
  for (bool has_dropped = true; has_dropped;) {
    has_dropped = false;
    for (const Condition& one : choices) {
      for (Condition& other : choices) has_dropped = drop_opposite_claim(one, other) || has_dropped;
    }
  }
  return *std::ranges::min_element(choices, {}, &Condition::size);
}

void Deadness::narrow(Condition& condition, const Condition& other) {
  Condition both;
  std::ranges::set_union(condition, other, std::back_inserter(both));
  condition = both.size() <= max_claims ? std::move(both) : Condition{new_claim()};
}

}  // namespace graphmill::structuring
