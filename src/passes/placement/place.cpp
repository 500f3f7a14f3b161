#include "passes/pass.h"

namespace graphmill {
namespace {

int place_nodes(Rewriter& rewriter, const Target& target) {
  int moved = 0;
  for (Node* node : rewriter.graph().ordered_nodes()) {
    // A placement read from a dump was made for another target.
    const std::string before = node->engine;
    rewriter.place(*node, "");
    rewriter.place(*node, target.choose(*node).engine->name());
    if (node->engine != before) ++moved;
  }
  return moved;
}

}  // namespace

const Pass passes::place = {.name = "place", .run_for_target = place_nodes};

}  // namespace graphmill
