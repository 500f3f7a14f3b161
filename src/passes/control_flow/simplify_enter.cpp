// A free constant is the same on every trip and never dead, so a loop can do without an Enter for it.
#include <algorithm>
#include <ranges>

#include "flow/effect_order.h"
#include "passes/control_flow/structuring/frame_nodes.h"
#include "passes/pass.h"

namespace graphmill {
namespace {

// By node id, whether the node belongs to a frame, if only the root's. No rewrite here changes that.
std::vector<bool> find_bound(const std::vector<Node*>& nodes, int id_limit) {
  std::vector<bool> bound(id_limit);
  for (const Node* node : nodes) {
    bound[node->id()] =
        node->is(ops::input) || node->op().has_effects || is_frame_op(*node) ||
        std::ranges::any_of(predecessors_of(*node), [&](const Node* before) { return bound[before->id()]; });
  }
  return bound;
}

// The free constant that the Enter brings in, perhaps through the Enters of outer frames.
Value* entered_constant(const Node& enter) {
  Value* source = &enter.input(0);
  while (is_constant_enter(source->producer()) && !source->producer().has_control_edges())
    source = &source->producer().input(0);
  return is_free_constant(source->producer()) ? source : nullptr;
}

bool ties_a_node_to_frame(const Node& enter, const std::vector<bool>& bound) {
  const auto is_other_tie = [&](const Node* before) { return before != &enter && bound[before->id()]; };
  return std::ranges::any_of(successors_of(enter), [&](const Node* after) {
    // A Merge needs only one of its inputs, so another does not stand in for this one.
    return after->is(ops::merge) || std::ranges::none_of(predecessors_of(*after), is_other_tie);
  });
}

bool simplify(Node& enter, const std::vector<bool>& bound, Rewriter& rewriter) {
  Value* constant = entered_constant(enter);
  if (constant == nullptr || !enter.control_inputs().empty() || enter.is_target) return false;
  if (ties_a_node_to_frame(enter, bound)) return false;
  if (enter.output().uses().empty()) {
    rewriter.erase(enter);
    return true;
  }
  if (!is_constant_enter(enter) || enter.has_control_edges()) return false;
  rewriter.replace(enter, *constant);
  return true;
}

int simplify_enters(Rewriter& rewriter) {
  const std::vector<Node*> nodes = rewriter.graph().ordered_nodes();
  const std::vector<bool> bound = find_bound(nodes, rewriter.graph().id_limit());
  int changes = 0;
  // Inner frames go first, since an inner Enter that stays needs the outer one as its tie.
  for (Node* node : std::views::reverse(nodes)) {
    if (node->is_erased() || !node->is(ops::enter) || !simplify(*node, bound, rewriter)) continue;
    rewriter.finish_rewrite();
    ++changes;
  }
  return changes;
}

}  // namespace

const Pass passes::simplify_enter = {.name = "simplify-enter", .run = simplify_enters};

}  // namespace graphmill
