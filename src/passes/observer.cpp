#include "passes/observer.h"

#include <utility>

namespace graphmill {
namespace {

// The conditions lie deep in matchers that only read the graph, and so have no rewriter to tell.
thread_local const DeclineListener* listener = nullptr;

}  // namespace

bool decline(const Node& node, const char* reason) {
  if (listener != nullptr && listener->observer != nullptr)
    listener->observer->declined(*listener->pass, node, reason);
  return false;
}

DeclineListener::DeclineListener(PassObserver* observer, const Pass& first)
    : observer(observer), pass(&first), outer_(std::exchange(listener, this)) {}

DeclineListener::~DeclineListener() {
  listener = outer_;
}

}  // namespace graphmill
