// Gives each node a context, outlines the If and While nodes, and builds the graph anew. Where that fails,
// the parts at fault go to the token interpreter first.
#include <algorithm>

#include "flow/frames.h"
#include "ir/verifier.h"
#include "passes/control_flow/structuring/assembly.h"
#include "passes/control_flow/structuring/islands.h"
#include "passes/pass.h"

namespace graphmill {
namespace {

struct Structured {
  Graph graph;
  int regions = 0;
};

Structured structured_form_of(const Graph& graph) {
  const std::vector<Node*> nodes = graph.ordered_nodes();
  const auto contexts = structuring::find_contexts(nodes, graph.id_limit());
  const auto outline = structuring::make_outline(nodes, *contexts);
  return {.graph = structuring::assemble(graph, *contexts, *outline),
          .regions = static_cast<int>(outline->regions.size())};
}

// Empty if the action succeeds. The interpreter reports ill-formed frames, and a type rule may fail in a
// branch that never runs.
std::string obstacle_to(absl::FunctionRef<void()> action) {
  try {
    action();
    return "";
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::internal) throw;
    return error.what();
  }
}

int structure(Rewriter& rewriter) {
  const Graph& graph = rewriter.graph();
  if (std::ranges::none_of(graph.ordered_nodes(), [](const Node* node) { return is_frame_op(*node); }))
    return 0;
  int changes = 0;
  const auto adopt = [&](const Graph& source) {
    Structured structured = structured_form_of(source);
    verify(structured.graph);
    rewriter.replace_graph(std::move(structured.graph));
    changes = std::max(structured.regions, 1);
  };
  const std::string obstacle = obstacle_to([&] { adopt(graph); });
  if (changes > 0) return changes;

  std::vector<std::string> reasons;
  const auto is_structurable = [&](const Graph& island) {
    std::string reason = obstacle_to([&] { structured_form_of(island); });
    if (reason.empty()) return true;
    reasons.push_back(std::move(reason));
    return false;
  };
  obstacle_to([&] {
    if (const std::optional<Graph> rest = structuring::interpret_islands(graph, is_structurable))
      adopt(*rest);
  });
  if (changes == 0) {
    rewriter.remark("the whole graph is left to the interpreter: " + obstacle);
    return 0;
  }
  for (const std::string& reason : reasons)
    rewriter.remark("control flow is left to the interpreter: " + reason);
  return changes;
}

}  // namespace

const Pass passes::structure_control_flow = {.name = "structure-control-flow", .run = structure};

}  // namespace graphmill
