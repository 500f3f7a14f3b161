#include "passes/control_flow/structuring/outline.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "flow/effect_order.h"
#include "passes/control_flow/structuring/frame_nodes.h"
#include "passes/control_flow/structuring/grouping.h"

namespace graphmill::structuring {
namespace {

using Nodes = std::vector<const Node*>;

// How a node lies below the context of a scope.
struct Descent {
  // The side, directly below, that holds the node or gives its first input.
  const Context* side = nullptr;
  // The outermost loop on the way.
  const Loop* loop = nullptr;
};

Descent descend(const Context* from, const Placement& placement) {
  Descent descent{.side = placement.first_side};
  for (const Context* context = placement.context; context != from; context = context->parent) {
    descent.side = context->predicate != nullptr ? context : nullptr;
    if (context->predicate == nullptr) descent.loop = context->loop;
  }
  return descent;
}

// The nodes of one scope, as pieces to group.
struct Partition {
  std::vector<Piece> pieces;
  std::vector<Nodes> members;

  Partition(const Nodes& nodes, const Context* context, const Contexts& contexts) {
    std::unordered_map<const Value*, int> predicates;
    std::unordered_map<const Loop*, int> loops;
    std::unordered_map<const Node*, int> givers;
    for (const Node* node : nodes) {
      const Placement& placement = contexts.of(*node);
      const Descent descent = descend(context, placement);
      int piece = static_cast<int>(pieces.size());
      if (descent.loop != nullptr) piece = loops.emplace(descent.loop, piece).first->second;
      if (piece == std::ssize(pieces)) add({});
      if (descent.side != nullptr)
        pieces[piece].predicate =
            predicates.emplace(descent.side->predicate, predicates.size()).first->second;
      members[piece].push_back(node);
      // What an If gives is not there for its own branches, so an empty piece stands between.
      const bool is_result = placement.context == context && placement.first_side != nullptr;
      givers[node] = is_result ? add({.befores = {piece}}) : piece;
    }
    for (int piece = 0; piece < std::ssize(pieces); ++piece) {
      for (const Node* node : members[piece]) link(*node, piece, givers);
    }
  }

 private:
  int add(Piece piece) {
    pieces.push_back(std::move(piece));
    members.emplace_back();
    return static_cast<int>(pieces.size()) - 1;
  }

  void link(const Node& node, int piece, const std::unordered_map<const Node*, int>& givers) {
    for (const Node* before : predecessors_of(node)) {
      const auto giver = givers.find(before);
      if (giver != givers.end() && giver->second != piece) pieces[piece].befores.push_back(giver->second);
    }
  }
};

class Outliner {
 public:
  Outliner(const Contexts& contexts, Outline& outline) : contexts_(contexts), outline_(outline) {}

  void fill(Scope& scope, const Context* context, const Nodes& nodes) {
    const Partition partition(nodes, context, contexts_);
    std::set<const Node*> left(nodes.begin(), nodes.end());
    for (const std::vector<int>& group : group_pieces(partition.pieces)) {
      Nodes members;
      for (const int piece : group)
        members.insert(members.end(), partition.members[piece].begin(), partition.members[piece].end());
      for (const Node* member : members) left.erase(member);
      if (!members.empty()) add_step(scope, context, members);
    }
    for (const Node* node : nodes) {
      if (node->is(ops::exit) && left.contains(node)) fail_for_cycle(*node);
    }
    GRAPHMILL_ASSERT(left.empty());
  }

  void find_leaks() {
    find_leaks(outline_.root);
    for (const Region& region : outline_.regions) {
      for (const Scope& scope : region.scopes) find_leaks(scope);
      if (region.predicate != nullptr) note_use(*region.predicate, region.parent);
      for (const Node* node : region.border) {
        const Context* side = region.loop == nullptr ? contexts_.of(*node).first_side : nullptr;
        for (int index = 0; index < node->input_count(); ++index) {
          const int position = side != nullptr ? branch_of(side->side == (index == 0)) : 1;
          note_use(node->input(index), &region.scopes[position]);
        }
      }
    }
  }

 private:
  [[noreturn]] static void fail_for_cycle(const Node& exit) {
    fail(ErrorKind::unsupported, "{} leads to a loop that needs one of its own results", describe(exit));
  }

  void add_step(Scope& scope, const Context* context, const Nodes& members) {
    const Descent descent = descend(context, contexts_.of(*members.front()));
    if (descent.side == nullptr && descent.loop == nullptr) {
      scope.steps.push_back({.node = members.front()});
      outline_.homes[members.front()->id()] = &scope;
      return;
    }
    Region& region = outline_.regions.emplace_back();
    scope.steps.push_back({.region = &region});
    region.parent = &scope;
    region.scopes.fill({.owner = &region, .depth = scope.depth + 1});
    region.is_target = std::ranges::any_of(members, &Node::is_target);
    if (descent.side != nullptr) {
      region.predicate = descent.side->predicate;
      fill_branches(region, context, members);
    } else {
      region.loop = descent.loop;
      fill_loop(region, members);
    }
  }

  void fill_branches(Region& region, const Context* context, const Nodes& members) {
    std::array<Nodes, 2> parts;
    std::array<const Context*, 2> sides = {};
    for (const Node* node : members) {
      if (contexts_.of(*node).context == context) {
        region.border.push_back(node);
        outline_.homes[node->id()] = region.parent;
        continue;
      }
      const Context* side = descend(context, contexts_.of(*node)).side;
      sides[branch_of(side->side)] = side;
      parts[branch_of(side->side)].push_back(node);
    }
    std::ranges::sort(region.border, {}, &Node::id);
    for (const int branch : {0, 1}) fill(region.scopes[branch], sides[branch], parts[branch]);
  }

  bool is_border_of(const Loop& loop, const Node& node) const {
    const Placement& placement = contexts_.of(node);
    if (placement.context->loop != &loop) return false;
    if (node.is(ops::enter) || node.is(ops::exit) || closes_loop(node)) return true;
    return loop.is_separable && (placement.variable || contexts_.is_variable_switch(node));
  }

  void fill_loop(Region& region, const Nodes& members) {
    const Loop& loop = *region.loop;
    Nodes condition;
    Nodes body;
    for (const Node* node : members) {
      if (is_border_of(loop, *node)) {
        region.border.push_back(node);
        outline_.homes[node->id()] = node->is(ops::exit) ? region.parent : &region.scopes.front();
        continue;
      }
      const bool is_in_body = !loop.is_separable || is_within(contexts_.of(*node).context, loop.body);
      (is_in_body ? body : condition).push_back(node);
    }
    fill(region.scopes[0], &loop.frame, condition);
    fill(region.scopes[1], loop.is_separable ? loop.body : &loop.frame, body);
  }

  void find_leaks(const Scope& scope) {
    for (const Step& step : scope.steps) {
      if (step.node == nullptr) continue;
      for (const Value* input : step.node->inputs()) {
        if (input != nullptr) note_use(*input, &scope);
      }
    }
  }

  // Each If that holds the value but not its reader must give it out.
  void note_use(const Value& read, const Scope* reader) {
    const Value& value = source_of(read, contexts_);
    if (value.constant() != nullptr) return;
    for (const Scope* home = outline_.homes[value.producer().id()];; home = home->owner->parent) {
      while (reader->depth > home->depth) reader = reader->owner->parent;
      if (reader == home || home->owner->loop != nullptr) return;
      if (leaked_.emplace(home, &value).second)
        home->owner->leaks[home - home->owner->scopes.data()].push_back(&value);
    }
  }

  const Contexts& contexts_;
  Outline& outline_;
  std::set<std::pair<const Scope*, const Value*>> leaked_;
};

}  // namespace

const Value& source_of(const Value& value, const Contexts& contexts) {
  const Value* source = &value;
  while (source->producer().is(ops::enter)) source = &source->producer().input(0);
  const Node& producer = source->producer();
  if (!producer.is(ops::route)) return *source;
  const bool is_parameter =
      contexts.is_variable_switch(producer) && contexts.of(producer).context->loop->is_separable;
  return is_parameter ? producer.input(0) : producer.output(0);
}

std::unique_ptr<Outline> make_outline(const std::vector<Node*>& nodes, const Contexts& contexts) {
  auto outline = std::make_unique<Outline>();
  outline->homes.resize(contexts.placements.size(), &outline->root);
  Nodes inner;
  std::ranges::copy_if(nodes, std::back_inserter(inner),
                       [](const Node* node) { return !node->is(ops::input) && !node->is(ops::output); });
  Outliner outliner(contexts, *outline);
  outliner.fill(outline->root, &contexts.root, inner);
  outliner.find_leaks();
  return outline;
}

}  // namespace graphmill::structuring
