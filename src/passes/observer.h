// Watches the passes at work, for the report page.
#pragma once

#include "passes/pass.h"

namespace graphmill {

class PassObserver {
 public:
  virtual ~PassObserver() = default;

  // The root graph, before the first pass and after the last.
  virtual void begin(const Graph& root) = 0;
  virtual void end(const Graph& root) = 0;

  // A stage is one graph pass, or node passes that share a work list. It may be run on a subgraph, and one
  // that fails there has no end.
  virtual void begin_stage(const Graph& graph, const Pass& first) = 0;
  virtual void end_stage(const Graph& graph, const Pass& first) = 0;
  // A node pass has made a rewrite at the node. `around` has the nodes that are new or have new neighbours.
  // Erased nodes stay readable until the stage has ended.
  virtual void rewrote(const Pass& pass, const Node& node, std::span<Node* const> around) = 0;
  // The pass may come back to the node, and then do better.
  virtual void declined(const Pass& pass, const Node& node, std::string_view reason) = 0;
};

// For a pass to call at the very condition that makes it leave a likely node alone, so that the reason that
// the user reads cannot differ from the real one. Returns false, as the pass is about to.
bool decline(const Node& node, const char* reason);

constexpr const char* shared_matmul = "the product's result is needed elsewhere too";

// While it lives, calls of `decline` for the graph's nodes go to the observer, which may be null.
class DeclineListener {
 public:
  DeclineListener(Graph& graph, PassObserver* observer, const Pass& first);
  DeclineListener(const DeclineListener&) = delete;
  DeclineListener& operator=(const DeclineListener&) = delete;
  ~DeclineListener();

  PassObserver* const observer;
  // The one at work.
  const Pass* pass;

 private:
  Graph& graph_;
};

}  // namespace graphmill
