#include "passes/observer.h"

namespace graphmill {

// The conditions lie deep in matchers that only read the graph, and so have no rewriter to tell.
bool decline(const Node& node, const char* reason) {
  const DeclineListener* listener = node.graph().listener;
  if (listener != nullptr && listener->observer != nullptr)
    listener->observer->declined(*listener->pass, node, reason);
  return false;
}

DeclineListener::DeclineListener(Graph& graph, PassObserver* observer, const Pass& first)
    : observer(observer), pass(&first), graph_(graph) {
  graph_.listener = this;
}

DeclineListener::~DeclineListener() {
  graph_.listener = nullptr;
}

}  // namespace graphmill
