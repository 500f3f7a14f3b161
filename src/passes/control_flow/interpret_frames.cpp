// Frame ops that are left make the whole graph one Interpret node, since their deadness may reach any node.
#include <algorithm>

#include "flow/frames.h"
#include "flow/interpreter.h"
#include "ir/graph_copy.h"
#include "ops/control/control_flow.h"
#include "passes/pass.h"

namespace graphmill {
namespace {

int hand_to_interpreter(Rewriter& rewriter) {
  const Graph& graph = rewriter.graph();
  const std::vector<Node*> nodes = graph.ordered_nodes();
  const auto frame_op = std::ranges::find_if(nodes, [](const Node* node) { return is_frame_op(*node); });
  if (frame_op == nodes.end()) return 0;
  // Ill-formed frames are reported now, and not at the first run.
  const Interpreter well_formed(graph);

  GraphCopy inner(graph);
  for (const Node* node : nodes) {
    inner.copy(*node);
    inner.copy_control_inputs(*node);
  }
  if (graph.outputs().empty())
    inner.graph.add_output("done",
                           inner.graph.add_constant(Tensor::from_integers(ElementType::boolean, {}, {1})));

  Graph outer;
  std::vector<Value*> arguments;
  for (const Node* input : graph.inputs()) arguments.push_back(&add_copy(outer, *input, {}).output());
  Node& whole = outer.add(ops::interpret, arguments,
                          SubgraphAttributes{{std::make_shared<Graph>(std::move(inner.graph))}});
  for (int index = 0; index < std::ssize(graph.outputs()); ++index)
    add_copy(outer, *graph.outputs()[index], {&whole.output(index)});
  rewriter.replace_graph(std::move(outer));
  return 1;
}

}  // namespace

const Pass passes::interpret_frames = {.name = "interpret-frames", .run = hand_to_interpreter};

}  // namespace graphmill
