// Visits the subgraphs among attributes.
#pragma once

#include <functional>

#include "ir/idle_visitor.h"

namespace graphmill::random_graphs {

// Applies a function to each subgraph.
class SubgraphVisitor final : public IdleVisitor {
 public:
  explicit SubgraphVisitor(std::function<void(Subgraph&)> action) : action_(std::move(action)) {}

  using IdleVisitor::field;
  void field(std::string_view /*name*/, std::vector<Subgraph>& graphs) override {
    for (Subgraph& graph : graphs) action_(graph);
  }

 private:
  std::function<void(Subgraph&)> action_;
};

}  // namespace graphmill::random_graphs
