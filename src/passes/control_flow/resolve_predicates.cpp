// A Switch whose predicate is known has a side that is always dead. The graph is built anew without it.
#include <algorithm>
#include <unordered_map>

#include "base/error_context.h"
#include "ops/indexing/indexing.h"
#include "ops/shape/shape.h"
#include "passes/control_flow/structuring/frame_nodes.h"
#include "passes/pass.h"

namespace graphmill {
namespace {

// The output of a Switch that its predicate picks. The type of a LoopCond never tells.
std::optional<int> taken_side(const Value& predicate) {
  const std::optional<Shape> contents = predicate.type().constant_contents();
  if (!contents || contents->size() != 1) return std::nullopt;
  return contents->front() != 0 ? 1 : 0;
}

class Resolver {
 public:
  Graph graph;
  int resolved = 0;

  void visit(const Node& node) {
    Node* copy = node.is(ops::merge) ? copy_merge(node) : copy_if_live(node);
    if (copy == nullptr) {
      if (node.is(ops::output)) fail(ErrorKind::bad_input, "it is in a branch that is never taken");
      return;
    }
    copies_[&node] = copy;
    for (const Node* before : node.control_inputs()) {
      if (copies_.contains(before)) graph.add_control_edge(*copies_[before], *copy);
    }
  }

 private:
  Node* copy_if_live(const Node& node) {
    std::vector<Value*> inputs;
    for (const Value* input : node.inputs()) {
      if (input != nullptr && !values_.contains(input)) return nullptr;
      inputs.push_back(input != nullptr ? values_[input] : nullptr);
    }
    const auto is_live = [&](const Node* before) { return copies_.contains(before); };
    if (!std::ranges::all_of(node.control_inputs(), is_live)) return nullptr;
    if (const std::optional<int> side = node.is(ops::route) ? taken_side(*inputs[1]) : std::nullopt)
      return &pass_switch(node, *side, *inputs[0], *inputs[1]);
    Node& copy = add_copy(graph, node, inputs);
    for (int index = 0; index < node.output_count(); ++index)
      values_[&node.output(index)] = &copy.output(index);
    return &copy;
  }

  Node& pass_on(const Node& node, int output, Value& value) {
    Node& copy = graph.add(ops::identity, {&value});
    copy.sources = node.sources;
    copy.is_target = node.is_target;
    copy.output().name = node.output(output).name;
    values_[&node.output(output)] = &copy.output();
    return copy;
  }

  Node& pass_switch(const Node& node, int side, Value& value, Value& predicate) {
    ++resolved;
    Node& copy = pass_on(node, side, value);
    // The predicate may still be dead, or be what ties the Switch to a frame.
    if (&predicate != &value && !is_free_constant(predicate.producer()))
      graph.add_control_edge(graph.add(ops::identity, {&predicate}), copy);
    return copy;
  }

  // Dead control inputs do not make a Merge dead.
  Node* copy_merge(const Node& node) {
    std::vector<Value*> inputs;
    std::vector<int64_t> positions;
    for (int index = 0; index < node.input_count(); ++index) {
      if (!values_.contains(&node.input(index))) continue;
      inputs.push_back(values_[&node.input(index)]);
      positions.push_back(index);
    }
    if (inputs.empty()) return nullptr;
    if (inputs.size() == 1 && !closes_loop(node) && node.control_inputs().empty()) {
      Node& copy = pass_on(node, 0, *inputs.front());
      Value& position = graph.add_constant(Tensor::from_integers(ElementType::int32, {}, positions));
      // An unread position must not keep the copy alive.
      if (is_position_read(node)) graph.add_control_edge(copy, position.producer());
      values_[&node.output(1)] = &position;
      return &copy;
    }
    Node& copy = add_copy(graph, node, inputs);
    values_[&node.output(0)] = &copy.output(0);
    values_[&node.output(1)] = &copy.output(1);
    if (std::ssize(inputs) == node.input_count()) return &copy;
    if (closes_loop(node)) positions.push_back(node.input_count());
    Value& table =
        graph.add_constant(Tensor::from_integers(ElementType::int32, {std::ssize(positions)}, positions));
    values_[&node.output(1)] = &graph.add(ops::gather, {&table, &copy.output(1)}).output();
    return &copy;
  }

  // What is dead has no entry.
  std::unordered_map<const Value*, Value*> values_;
  std::unordered_map<const Node*, Node*> copies_;
};

int resolve(Rewriter& rewriter) {
  std::vector<Node*> nodes = rewriter.graph().ordered_nodes();
  const auto is_resolvable = [](const Node* node) {
    return node->is(ops::route) && taken_side(node->input(1));
  };
  if (std::ranges::none_of(nodes, is_resolvable)) return 0;
  Resolver resolver;
  try {
    for (const Node* node : nodes) with_context(describe(*node), [&] { resolver.visit(*node); });
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::internal) throw;
    rewriter.remark(fmt::format("constant predicates are left as they are: {}", error.what()));
    return 0;
  }
  rewriter.replace_graph(std::move(resolver.graph));
  // A dead loop leaves behind the Enters that came from outside its branch.
  passes::prune.run(rewriter);
  return resolver.resolved;
}

}  // namespace

const Pass passes::resolve_predicates = {.name = "resolve-predicates", .run = resolve};

}  // namespace graphmill
