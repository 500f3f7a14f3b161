#include "passes/control_flow/structuring/loop_forms.h"

#include <algorithm>
#include <ranges>

#include "passes/control_flow/structuring/frame_nodes.h"

namespace graphmill::structuring {
namespace {

bool is_in_body(const Contexts& contexts, const Node& node, const Loop& loop) {
  return is_within(contexts.of(node).context, loop.body);
}

// A node that runs on the last, failing test too, but to no purpose. Gradients have such nodes between two
// parts of the body, to order the pushes and pops of a branch.
bool serves_only_body(const Contexts& contexts, const Node& node) {
  const Placement& placement = contexts.of(node);
  const Loop* loop = placement.context->loop;
  if (loop == nullptr || placement.context != &loop->frame) return false;
  const bool is_plain_merge = node.is(ops::merge) && node.input_count() == 1 && !placement.variable;
  if (node.op().has_effects || node.is_target || (is_frame_op(node) && !is_plain_merge)) return false;
  const std::vector<const Node*> followers = successors_of(node);
  return !followers.empty() && std::ranges::all_of(followers, [&](const Node* after) {
    return is_in_body(contexts, *after, *loop);
  });
}

bool only_switches_variables(const Contexts& contexts, const Loop& loop) {
  return std::ranges::all_of(loop.condition->output().uses(), [&](const Use& use) {
    const Node& node = *use.node;
    return contexts.is_variable_switch(node) && node.control_outputs().empty() &&
           std::ranges::all_of(node.output(0).uses(),
                               [](const Use& last) { return last.node->is(ops::exit); });
  });
}

// The loop, if any, between whose condition and body the edge carries something that a While cannot.
Loop* loop_entangled_by(const Contexts& contexts, const Node& before, const Node& after, bool is_data) {
  const Context* context = contexts.of(before).context;
  Loop* loop = before.is(ops::exit) ? context->parent->loop : context->loop;
  if (loop == nullptr) return nullptr;
  const bool ends_in_body = is_in_body(contexts, after, *loop);
  if (is_in_body(contexts, before, *loop)) return ends_in_body ? nullptr : loop;
  const bool is_in_both_graphs = before.is(ops::constant) || before.is(ops::enter) || closes_loop(before) ||
                                 contexts.is_variable_switch(before);
  return is_data && ends_in_body && !is_in_both_graphs ? loop : nullptr;
}

}  // namespace

void choose_loop_forms(Contexts& contexts, const std::vector<Node*>& nodes) {
  for (const Node* node : std::views::reverse(nodes)) {
    const Context*& context = contexts.placements[node->id()].context;
    if (serves_only_body(contexts, *node)) context = context->loop->body;
  }
  for (const Node* node : nodes) {
    const auto follow = [&](const Node& before, bool is_data) {
      if (Loop* loop = loop_entangled_by(contexts, before, *node, is_data)) loop->is_separable = false;
    };
    for (const Node* before : node->control_inputs()) follow(*before, false);
    for (const Value* input : node->inputs()) {
      if (input != nullptr) follow(input->producer(), true);
    }
  }
  for (auto& [name, loop] : contexts.loops) {
    const auto leaves_as_variable = [&](const Node* exit) {
      return contexts.is_variable_switch(exit->input(0).producer());
    };
    loop.is_separable = loop.is_separable && only_switches_variables(contexts, loop) &&
                        std::ranges::all_of(loop.exits, leaves_as_variable);
    if (loop.is_separable) continue;
    // The If around the body gives each variable its next value, or else its present one.
    for (const LoopVariable& variable : loop.variables) {
      Placement& placement = contexts.placements[variable.next->id()];
      placement.context = &loop.frame;
      placement.first_side = loop.body;
    }
  }
}

}  // namespace graphmill::structuring
