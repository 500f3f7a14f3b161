#include "passes/control_flow/structuring/contexts.h"

#include <algorithm>
#include <tuple>

#include "passes/control_flow/structuring/frame_nodes.h"
#include "passes/control_flow/structuring/loop_forms.h"

namespace graphmill::structuring {
namespace {

// Later steps, and running, recurse on the nesting.
constexpr int max_nesting = 100;

void require(bool holds, const Node& node, std::string_view complaint) {
  if (!holds) fail(ErrorKind::unsupported, "{} {}", describe(node), complaint);
}

// The context in which both are live. Null stands for free, which fits anywhere.
const Context* deeper(const Context* first, const Context* second, const Node& node) {
  if (first == nullptr || second == nullptr) return first != nullptr ? first : second;
  require(first->loop == second->loop, node, "has inputs from different frames");
  if (first->depth < second->depth) std::swap(first, second);
  const Context* ancestor = first;
  while (ancestor->depth > second->depth) ancestor = ancestor->parent;
  require(ancestor == second, node, "has inputs from branches that do not nest");
  return first;
}

// What must be live for a token to be.
struct Liveness {
  const Context* context = nullptr;
  // The context around the innermost frame. The Enters of one frame may come from different depths.
  const Context* entry = nullptr;
};

Liveness both(const Liveness& first, const Liveness& second, const Node& node) {
  return {deeper(first.context, second.context, node), deeper(first.entry, second.entry, node)};
}

class Sweep {
 public:
  Sweep(Contexts& contexts, int id_limit) : contexts_(contexts), liveness_(id_limit), originals_(id_limit) {}

  void visit(const Node& node) {
    Liveness live = node.is(ops::merge) ? visit_merge(node) : of_inputs(node);
    const bool is_bound = node.op().has_effects || node.is(ops::input) || node.is(ops::route);
    if (live.context == nullptr && is_bound) live.context = &contexts_.root;
    if (node.is(ops::enter)) live = visit_enter(node, live);
    placement(node).context = or_root(live.context);
    if (node.is(ops::exit)) live = visit_exit(node, live);
    if (node.is(ops::loop_cond)) visit_condition(node, live);
    if (node.is(ops::next_iteration)) visit_next(node, live);
    if (node.is(ops::output))
      require(or_root(live.context) == &contexts_.root, node, "is an output inside a branch or a frame");
    liveness_[node.id()] = live;
    if (passes_input_on(node)) originals_[node.id()] = original_of(&node.input(0));
  }

  // What can be checked only once every frame has its place.
  void finish(const std::vector<Node*>& nodes) {
    for (auto& [name, loop] : contexts_.loops) {
      require_condition(loop, *loop.first_enter);
      int nesting = 0;
      for (const Context* context = &loop.frame; context != nullptr; context = context->parent)
        require(++nesting <= max_nesting, *loop.first_enter, "is nested too deeply");
      for (LoopVariable& variable : loop.variables) close_back_edge(loop, variable);
    }
    for (const Node* node : nodes) {
      const Context* context = contexts_.of(*node).context;
      if (context->loop == nullptr) continue;
      const Context* around = context->loop->frame.parent;
      const Context* entry = liveness_[node->id()].entry;
      if (node->is(ops::enter)) {
        require(entry == nullptr || (entry->loop == around->loop && is_within(around, entry)), *node,
                "may be dead while its loop runs");
      }
      if (node->op().has_effects)
        require(or_root(entry) == around, *node, "may run although the condition of its loop is dead");
    }
  }

 private:
  Placement& placement(const Node& node) { return contexts_.placements[node.id()]; }
  const Context* or_root(const Context* context) const {
    return context != nullptr ? context : &contexts_.root;
  }

  const Value* original_of(const Value* value) const {
    const Value* original = originals_[value->producer().id()];
    return original != nullptr ? original : value;
  }

  const Context* side_of(const Context* parent, const Value* predicate, bool side) {
    const Context*& known = sides_[{parent, predicate, side}];
    if (known == nullptr) {
      require(parent->depth < max_nesting, predicate->producer(), "is a predicate that is nested too deeply");
      known =
          &contexts_.sides.emplace_back(Context{parent, parent->loop, predicate, side, parent->depth + 1});
    }
    return known;
  }

  // Where one output of a Switch is live. The gradient of a loop in a branch tests that branch's predicate
  // again on each trip, which narrows nothing.
  const Context* narrowed(const Context* context, const Value* predicate, bool side) {
    const Context* outer = context;
    for (int nesting = 0; outer != nullptr && nesting < max_nesting; ++nesting) {
      if (outer->predicate == predicate && outer->side == side) return context;
      outer = outer->parent;
    }
    return side_of(context, predicate, side);
  }

  Liveness of_value(const Value& value) {
    const Node& producer = value.producer();
    Liveness live = liveness_[producer.id()];
    if (producer.is(ops::route))
      live.context = narrowed(live.context, original_of(&producer.input(1)), &value == &producer.output(1));
    return live;
  }

  Liveness of_inputs(const Node& node) {
    Liveness live;
    for (const Value* input : node.inputs()) {
      if (input != nullptr) live = both(live, of_value(*input), node);
    }
    for (const Node* before : node.control_inputs()) live = both(live, liveness_[before->id()], node);
    return live;
  }

  Liveness visit_enter(const Node& node, const Liveness& outside) {
    Loop& loop = contexts_.loops[node.attributes<EnterAttributes>().frame];
    if (loop.first_enter == nullptr) loop.first_enter = &node;
    loop.frame.loop = &loop;
    outer_entries_[&loop] = deeper(outer_entries_[&loop], outside.entry, node);
    const bool feeds_only_variables =
        node.control_outputs().empty() &&
        std::ranges::all_of(node.output().uses(), [](const Use& use) { return closes_loop(*use.node); });
    require(is_constant_enter(node) || feeds_only_variables, node,
            "gives a value for the first trip to something other than a loop variable");
    return {&loop.frame, outside.context};
  }

  static void require_condition(const Loop& loop, const Node& node) {
    require(loop.condition != nullptr, node, "is in a frame that no LoopCond governs");
  }

  static Loop& loop_around(const Node& node, const Liveness& live) {
    require(live.context != nullptr && live.context->loop != nullptr, node, "is in no frame");
    return *live.context->loop;
  }

  Liveness visit_exit(const Node& node, const Liveness& inside) {
    Loop& loop = loop_around(node, inside);
    require_condition(loop, node);
    require(inside.context == side_of(&loop.frame, &loop.condition->output(), false), node,
            "is not reached just when its loop ends");
    loop.exits.push_back(&node);
    placement(node).context = &loop.frame;
    return {loop.frame.parent, outer_entries_[&loop]};
  }

  // A loop runs just where its condition is live.
  void visit_condition(const Node& node, const Liveness& live) {
    Loop& loop = loop_around(node, live);
    require(loop.condition == nullptr, node, "is the second LoopCond of its frame");
    require(live.context == &loop.frame, node, "is inside a branch");
    loop.condition = &node;
    loop.frame.parent = or_root(live.entry);
    loop.body = side_of(&loop.frame, &node.output(), true);
  }

  void visit_next(const Node& node, const Liveness& live) {
    const Loop& loop = loop_around(node, live);
    require(node.output().uses().empty() && node.control_outputs().empty(), node, "has a consumer");
    require(nexts_.emplace(node.attributes<BackEdgeAttributes>().back_edge, &node).second, node,
            "repeats the name of a back edge");
    // Without any LoopCond, the frame is reported at the end.
    require(loop.condition == nullptr || live.context == loop.body, node,
            "is not reached just when its loop goes on");
  }

  void close_back_edge(const Loop& loop, LoopVariable& variable) {
    const auto found = nexts_.find(variable.merge->attributes<BackEdgeAttributes>().back_edge);
    require(found != nexts_.end() && placement(*found->second).context == loop.body, *variable.merge,
            "has no NextIteration in the body of its loop");
    variable.next = found->second;
    require(!placement(*variable.next).variable, *variable.merge, "shares its back edge");
    placement(*variable.next).variable = placement(*variable.merge).variable;
  }

  // The control inputs of a Merge give it an order and a frame, but cannot make it dead.
  Liveness visit_merge(const Node& node) {
    Liveness live = of_value(node.input(0));
    if (closes_loop(node)) {
      add_variable(node, live);
    } else if (node.input_count() > 1) {
      live = join_sides(node, live);
    }
    for (const Node* before : node.control_inputs()) {
      const Context* context = liveness_[before->id()].context;
      if (context == nullptr) continue;
      const Context* frame = context->loop != nullptr ? &context->loop->frame : &contexts_.root;
      live.context = deeper(live.context, frame, node);
    }
    return live;
  }

  void add_variable(const Node& merge, const Liveness& live) {
    const Node& start = merge.input(0).producer();
    require(merge.input_count() == 1 && merge.control_inputs().empty() && start.is(ops::enter) &&
                !is_constant_enter(start),
            merge, "does not start from just one Enter");
    require(!is_position_read(merge), merge, "closes a loop, and its position is read");
    std::vector<LoopVariable>& variables = live.context->loop->variables;
    placement(merge).variable = static_cast<int>(variables.size());
    variables.push_back({.merge = &merge});
  }

  bool is_other_side(const Context* side, const Context* other) {
    return side != nullptr && side->predicate != nullptr &&
           other == narrowed(side->parent, side->predicate, !side->side);
  }

  Liveness join_sides(const Node& merge, const Liveness& first) {
    const Liveness second = of_value(merge.input(1));
    const Context* side = nullptr;
    if (is_other_side(first.context, second.context)) {
      side = first.context;
    } else if (is_other_side(second.context, first.context)) {
      side = side_of(second.context->parent, second.context->predicate, !second.context->side);
    }
    require(merge.input_count() == 2 && side != nullptr, merge,
            "has inputs that are not the two sides of one predicate");
    placement(merge).first_side = side;
    const bool first_is_deeper = deeper(first.entry, second.entry, merge) == first.entry;
    return {side->parent, first_is_deeper ? second.entry : first.entry};
  }

  Contexts& contexts_;
  // By node id.
  std::vector<Liveness> liveness_;
  // By node id: the value that a chain of nodes only passes on.
  std::vector<const Value*> originals_;
  std::map<std::tuple<const Context*, const Value*, bool>, const Context*> sides_;
  std::map<const Loop*, const Context*> outer_entries_;
  std::map<std::string_view, const Node*> nexts_;
};

}  // namespace

bool Contexts::is_variable_switch(const Node& node) const {
  const Loop* loop = of(node).context->loop;
  return node.is(ops::route) && loop != nullptr && of(node).context == &loop->frame &&
         &node.input(1).producer() == loop->condition && closes_loop(node.input(0).producer());
}

bool is_within(const Context* inner, const Context* outer) {
  while (inner != nullptr && inner != outer) inner = inner->parent;
  return inner != nullptr;
}

std::unique_ptr<Contexts> find_contexts(const std::vector<Node*>& nodes, int id_limit) {
  auto contexts = std::make_unique<Contexts>();
  contexts->placements.resize(id_limit);
  Sweep sweep(*contexts, id_limit);
  for (const Node* node : nodes) sweep.visit(*node);
  sweep.finish(nodes);
  choose_loop_forms(*contexts, nodes);
  return contexts;
}

}  // namespace graphmill::structuring
