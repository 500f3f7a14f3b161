// Step counters, weight decay and random draws do not depend on the batch, and must not run in the step that
// finds none. So such work gets a control edge from the EndOfSequence. Several of those come to stand in a
// row, and a node waits for the last one that does not depend on it.
#include <algorithm>

#include "flow/effect_order.h"
#include "ops/control/branching.h"
#include "ops/control/end_of_sequence.h"
#include "ops/shape/shape.h"
#include "pipeline/placement.h"

namespace graphmill {
namespace {

class Gating {
 public:
  Gating(Rewriter& rewriter, const Target& target)
      : rewriter_(rewriter), target_(target), facts_(rewriter.graph().id_limit()) {}

  // The nodes before a gate are its ancestors or an earlier gate's, and those after it are not.
  int run() {
    for (Node* node : nodes_in_effect_order(rewriter_.graph())) {
      Facts& facts = facts_[node->id()];
      facts.is_data_like = is_data_like(*node);
      if (gate_ != nullptr) hold_back(*node);
      if (!node->is(ops::end_of_sequence)) continue;
      facts.passed_gate = gate_ = node;
      facts_[node->input(0).producer().id()].is_read = true;
    }
    return added_;
  }

 private:
  struct Facts {
    bool is_data_like = false;
    // Its outputs hold nothing when the data is exhausted.
    bool is_read = false;
    // The latest gate at the node's place in the order, if the node comes after it.
    const Node* passed_gate = nullptr;
  };

  // No engine runs a TransShape, which becomes a view.
  bool is_data_like(const Node& node) const {
    return node.is(ops::trans_shape) ||
           (!target_.choose(node).engine->takes_stream() && !touches_state(node));
  }

  bool has_input_that(const Node& node, bool Facts::* fact, bool value) const {
    return std::ranges::any_of(node.inputs(), [&](const Value* input) {
      return input != nullptr && facts_[input->producer().id()].*fact == value;
    });
  }

  bool starts_work(const Node& node) const {
    return node.stream_label.empty() && !facts_[node.id()].is_data_like &&
           !has_input_that(node, &Facts::is_data_like, false);
  }

  void hold_back(Node& node) {
    if (node.is(ops::output)) return;
    const bool is_behind = std::ranges::any_of(
        predecessors_of(node), [&](const Node* before) { return facts_[before->id()].passed_gate == gate_; });
    const bool must_be_behind = touches_state(node) || has_input_that(node, &Facts::is_read, true);
    const bool needs_edge = starts_work(node) || (must_be_behind && !is_behind);
    if (is_behind || needs_edge) facts_[node.id()].passed_gate = gate_;
    if (!needs_edge || std::ranges::count(node.control_inputs(), gate_) > 0) return;
    rewriter_.add_control_edge(*gate_, node);
    ++added_;
  }

  Rewriter& rewriter_;
  const Target& target_;
  // By node id.
  std::vector<Facts> facts_;
  Node* gate_ = nullptr;
  int added_ = 0;
};

int gate_nodes(Rewriter& rewriter, const Target& target) {
  const bool has_gate = std::ranges::any_of(rewriter.graph().ordered_nodes(),
                                            [](const Node* node) { return node->is(ops::end_of_sequence); });
  return has_gate ? Gating(rewriter, target).run() : 0;
}

}  // namespace

const Pass passes::gate_end_of_sequence = {.name = "gate-end-of-sequence", .run_for_target = gate_nodes};

}  // namespace graphmill
