#include <ranges>

#include "passes/pass.h"

namespace graphmill {
namespace {

int prune_graph(Rewriter& rewriter) {
  int erased = 0;
  const std::vector<Node*> nodes = rewriter.graph().ordered_nodes();
  for (Node* node : std::views::reverse(nodes)) {
    if (!is_unneeded(*node)) continue;
    rewriter.erase(*node);
    ++erased;
  }
  return erased;
}

}  // namespace

const Pass passes::prune = {.name = "prune", .run = prune_graph};

}  // namespace graphmill
