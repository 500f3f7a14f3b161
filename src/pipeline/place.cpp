#include "pipeline/placement.h"

namespace graphmill {
namespace {

// A null engine leaves the node unplaced.
int place_each(Rewriter& rewriter, absl::FunctionRef<const Engine*(const Node&)> engine_for) {
  int moved = 0;
  for (Node* node : rewriter.graph().ordered_nodes()) {
    // A placement read from a dump was made for another target, and a pass may have left a device an op that
    // it lacks.
    const std::string before = node->engine;
    rewriter.place(*node, "");
    if (const Engine* engine = engine_for(*node)) rewriter.place(*node, engine->name());
    if (node->engine != before) ++moved;
  }
  return moved;
}

int place_on_devices(Rewriter& rewriter, const Target& target) {
  return place_each(rewriter, [&](const Node& node) { return target.device_for(node); });
}

int place_nodes(Rewriter& rewriter, const Target& target) {
  return place_each(rewriter, [&](const Node& node) { return target.choose(node).engine; });
}

}  // namespace

const Pass passes::partition = {.name = "partition", .run_for_target = place_on_devices};
const Pass passes::place = {.name = "place", .run_for_target = place_nodes};

}  // namespace graphmill
