#include "passes/control_flow/structuring/assembly.h"

#include <unordered_map>

#include "base/error_context.h"
#include "ops/control/control_flow.h"
#include "ops/shape/shape.h"
#include "passes/control_flow/structuring/frame_nodes.h"

namespace graphmill::structuring {
namespace {

Value& add_scalar(Graph& graph, ElementType type, int64_t value) {
  return graph.add_constant(Tensor::from_integers(type, {}, {value}));
}

// Takes the place of a value that was not computed. Nothing reads it. It keeps the rank where it can.
Value& add_filler(Graph& graph, const TensorType& type) {
  const bool is_pointer = type.element == ElementType::handle || type.element == ElementType::string;
  if (type.has_rank(0) && !is_pointer) return add_scalar(graph, type.element, 0);
  const Shape empty(type.shape ? std::max(type.rank(), 1) : 1, 0);
  return graph.add_constant(Tensor::uninitialised(type.element, empty));
}

void add_result(Graph& graph, Value& value) {
  graph.add_output(fmt::format("result{}", graph.outputs().size()), value);
}

// A graph being built.
struct Draft {
  Graph graph;
  // By the original value.
  std::unordered_map<const Value*, Value*> values;
};

// An If or a While being built.
struct Call {
  std::vector<Value*> arguments;
  std::vector<Node*> control_inputs;
  // For each result, the original value that it stands for, or null.
  std::vector<const Value*> results;
  Node* node = nullptr;
};

class Assembler {
 public:
  Assembler(const Contexts& contexts, const Outline& outline)
      : contexts_(contexts), outline_(outline), copies_(contexts.placements.size()) {}

  Graph run(const Graph& original) {
    for (const Node* input : original.inputs()) copy_node(*input, outline_.root);
    fill(outline_.root);
    for (const Node* output : original.outputs()) copy_node(*output, outline_.root);
    return std::move(graph_of(outline_.root));
  }

 private:
  Graph& graph_of(const Scope& scope) { return drafts_[&scope].graph; }

  // The value as the scope sees it. Constants are copied in, and other values become parameters.
  Value& fetch(const Value& read, const Scope& scope) {
    const Value& value = source_of(read, contexts_);
    Draft& draft = drafts_[&scope];
    if (draft.values.contains(&value)) return *draft.values[&value];
    if (value.constant() != nullptr) {
      draft.values[&value] = &add_copy(draft.graph, value.producer(), {}).output();
    } else {
      GRAPHMILL_ASSERT(scope.owner != nullptr);
      Value& argument = fetch(value, *scope.owner->parent);
      add_parameter(*scope.owner, argument, argument.type(), &value);
    }
    return *draft.values[&value];
  }

  void add_parameter(const Region& region, Value& argument, const TensorType& type, const Value* original) {
    std::vector<Value*>& arguments = calls_[&region].arguments;
    for (const Scope& scope : region.scopes) {
      Value& parameter = graph_of(scope).add_input(fmt::format("parameter{}", arguments.size()), type);
      if (original != nullptr) drafts_[&scope].values[original] = &parameter;
    }
    arguments.push_back(&argument);
  }

  // Puts a copy, or else the region around the scope, after an original node. An edge that crosses borders
  // joins the regions whose borders they are.
  void wait_for(const Node& before, const Scope* scope, Node* copy) {
    Node* first = copies_[before.id()];
    const Region* region = nullptr;
    for (const Scope* home = outline_.homes[before.id()]; home != scope;) {
      if (home->depth >= scope->depth) {
        // Null while the region is being built: then it holds both ends, and its form gives the order.
        first = calls_[home->owner].node;
        home = home->owner->parent;
      } else {
        region = scope->owner;
        scope = region->parent;
      }
    }
    if (first == nullptr) return;
    if (region != nullptr) {
      calls_[region].control_inputs.push_back(first);
    } else if (copy != nullptr) {
      graph_of(*scope).add_control_edge(*first, *copy);
    }
  }

  // Adds the orders that the data inputs of the copy, if there is one, do not give.
  void keep_order(const Node& node, const Scope& scope, Node* copy) {
    for (const Node* before : node.control_inputs()) wait_for(*before, &scope, copy);
    for (int index = 0; index < node.input_count(); ++index) {
      if (!node.has_input(index)) continue;
      const Node& producer = node.input(index).producer();
      const bool is_copied_in = producer.is(ops::constant) && outline_.homes[producer.id()] != &scope;
      if (is_copied_in || node.is(ops::enter) || (node.is(ops::route) && index == 1))
        wait_for(producer, &scope, copy);
    }
  }

  void fill(const Scope& scope) {
    for (const Step& step : scope.steps) {
      if (step.region != nullptr) {
        add_region(*step.region);
      } else if (!is_free_constant(*step.node)) {
        copy_node(*step.node, scope);
      }
    }
  }

  // A frame op that no region stands for only passes its first input on.
  Node& add_identity(const Node& node, const Scope& scope) {
    Node& copy = graph_of(scope).add(ops::identity, {&fetch(node.input(0), scope)});
    copy.sources = node.sources;
    copy.is_target = node.is_target;
    copy.output().name = node.output().name;
    return copy;
  }

  void copy_node(const Node& node, const Scope& scope) {
    Draft& draft = drafts_[&scope];
    Node* copy = nullptr;
    if (is_frame_op(node)) {
      copy = &add_identity(node, scope);
    } else {
      std::vector<Value*> inputs;
      inputs.reserve(node.input_count());
      for (const Value* input : node.inputs())
        inputs.push_back(input != nullptr ? &fetch(*input, scope) : nullptr);
      with_context(describe(node), [&] { copy = &add_copy(draft.graph, node, inputs); });
    }
    for (int index = 0; index < node.output_count(); ++index)
      draft.values[&node.output(index)] = &copy->output(is_frame_op(node) ? 0 : index);
    if (is_position_read(node)) {
      Value& position = add_scalar(draft.graph, ElementType::int32, 0);
      draft.graph.add_control_edge(*copy, position.producer());
      draft.values[&node.output(1)] = &position;
    }
    copies_[node.id()] = copy;
    keep_order(node, scope, copy);
  }

  void add_region(const Region& region) {
    Call& call = calls_[&region];
    if (region.loop != nullptr) {
      draft_loop(region, call);
    } else {
      draft_branches(region, call);
    }
    for (const Node* node : region.border) keep_order(*node, region.scopes[1], nullptr);
    SubgraphAttributes attributes;
    for (const Scope& scope : region.scopes)
      attributes.graphs.push_back(std::make_shared<const Graph>(std::move(graph_of(scope))));
    if (region.loop == nullptr)
      call.arguments.insert(call.arguments.begin(), &fetch(*region.predicate, *region.parent));

    Draft& draft = drafts_[region.parent];
    const Node& namesake = region.loop != nullptr  ? *region.loop->condition
                           : region.border.empty() ? region.predicate->producer()
                                                   : *region.border.front();
    with_context(describe(namesake), [&] {
      call.node = &draft.graph.add(region.loop != nullptr ? ops::while_loop : ops::if_else, call.arguments,
                                   attributes);
    });
    call.node->sources = namesake.sources;
    call.node->is_target = region.is_target;
    for (Node* before : call.control_inputs) draft.graph.add_control_edge(*before, *call.node);
    for (int index = 0; index < std::ssize(call.results); ++index) {
      if (call.results[index] != nullptr) name_result(region, *call.results[index], index);
    }
    for (const Node* node : region.border) {
      if (outline_.homes[node->id()] == region.parent) copies_[node->id()] = call.node;
      if (const std::optional<int> variable = variable_leaving_by(*node))
        name_result(region, node->output(), *variable);
    }
  }

  void name_result(const Region& region, const Value& original, int index) {
    Value& result = calls_[&region].node->output(index);
    result.name = original.name;
    drafts_[region.parent].values[&original] = &result;
  }

  void draft_branches(const Region& region, Call& call) {
    for (const Scope& scope : region.scopes) fill(scope);
    for (const Node* node : region.border) add_choice(*node, region, call);
    for (const int branch : {0, 1}) {
      const Scope& scope = region.scopes[branch];
      Graph& other = graph_of(region.scopes[1 - branch]);
      for (const Value* leak : region.leaks[branch]) {
        Value& value = fetch(*leak, scope);
        add_result(graph_of(scope), value);
        add_result(other, add_filler(other, value.type()));
        call.results.push_back(leak);
      }
    }
    if (!call.results.empty()) return;
    for (const Scope& scope : region.scopes)
      add_result(graph_of(scope), add_scalar(graph_of(scope), ElementType::boolean, 1));
  }

  // For a Merge, or the NextIteration of a loop whose body is this If.
  void add_choice(const Node& node, const Region& region, Call& call) {
    const Placement& placement = contexts_.of(node);
    for (const int index : {0, 1}) {
      const Scope& scope = region.scopes[branch_of(placement.first_side->side == (index == 0))];
      const Value& value = node.has_input(index)
                               ? node.input(index)
                               : placement.context->loop->variables[*placement.variable].merge->output();
      Graph& graph = graph_of(scope);
      add_result(graph, fetch(value, scope));
      if (is_position_read(node)) add_result(graph, add_scalar(graph, ElementType::int32, index));
    }
    call.results.push_back(&node.output());
    if (is_position_read(node)) call.results.push_back(&node.output(1));
  }

  // Set for an Exit that gives the last value of a loop variable.
  std::optional<int> variable_leaving_by(const Node& node) const {
    if (!node.is(ops::exit) || !contexts_.is_variable_switch(node.input(0).producer())) return std::nullopt;
    return contexts_.of(node.input(0).producer().input(0).producer()).variable;
  }

  void draft_loop(const Region& region, Call& call) {
    const Loop& loop = *region.loop;
    const auto& [condition, body] = region.scopes;
    Graph& outside = graph_of(*region.parent);
    std::vector<const Value*> next_values;
    const auto carry = [&](Value& first, const Value* current, const Value& next, const Value* last) {
      add_parameter(region, first, {.element = first.type().element}, current);
      next_values.push_back(&next);
      call.results.push_back(last);
    };
    for (const auto& [merge, next] : loop.variables) {
      carry(fetch(merge->input(0), *region.parent), &merge->output(),
            loop.is_separable ? next->input(0) : next->output(), nullptr);
    }
    for (const Node* exit : loop.exits) {
      if (!variable_leaving_by(*exit))
        carry(add_filler(outside, exit->output().type()), nullptr, exit->input(0), &exit->output());
    }
    // The body then tests the condition itself, and a last variable says whether it held.
    if (!loop.is_separable) {
      carry(add_scalar(outside, ElementType::boolean, 1), nullptr, loop.condition->output(), nullptr);
      add_result(graph_of(condition), graph_of(condition).inputs().back()->output());
    }
    for (const Scope& scope : region.scopes) fill(scope);
    if (loop.is_separable) add_result(graph_of(condition), fetch(loop.condition->output(), condition));
    for (const Value* next : next_values) add_result(graph_of(body), fetch(*next, body));
  }

  const Contexts& contexts_;
  const Outline& outline_;
  std::unordered_map<const Scope*, Draft> drafts_;
  std::unordered_map<const Region*, Call> calls_;
  // By node id: what stands for the node in its home. Null where nothing needs to wait for it there.
  std::vector<Node*> copies_;
};

}  // namespace

Graph assemble(const Graph& original, const Contexts& contexts, const Outline& outline) {
  return Assembler(contexts, outline).run(original);
}

}  // namespace graphmill::structuring
