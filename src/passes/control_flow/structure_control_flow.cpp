// Gives each node a context, outlines the If and While nodes, and builds the graph anew.
#include <algorithm>

#include "flow/frames.h"
#include "ir/verifier.h"
#include "passes/control_flow/structuring/assembly.h"
#include "passes/pass.h"

namespace graphmill {
namespace {

int structure(Rewriter& rewriter) {
  const Graph& graph = rewriter.graph();
  const std::vector<Node*> nodes = graph.ordered_nodes();
  if (std::ranges::none_of(nodes, [](const Node* node) { return is_frame_op(*node); })) return 0;
  try {
    const auto contexts = structuring::find_contexts(nodes, graph.id_limit());
    const auto outline = structuring::make_outline(nodes, *contexts);
    Graph structured = structuring::assemble(graph, *contexts, *outline);
    verify(structured);
    rewriter.replace_graph(std::move(structured));
    return std::max(static_cast<int>(outline->regions.size()), 1);
  } catch (const Error& error) {
    // The interpreter reports ill-formed frames, and a type rule may fail in a branch that never runs.
    if (error.kind() == ErrorKind::internal) throw;
    rewriter.remark(fmt::format("control flow is left to the interpreter: {}", error.what()));
    return 0;
  }
}

}  // namespace

const Pass passes::structure_control_flow = {.name = "structure-control-flow", .run = structure};

}  // namespace graphmill
