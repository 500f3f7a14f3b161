// A region of a graph as one op, so that a kernel can run all of it on one tile at a time.
#pragma once

#include "ir/graph.h"

namespace graphmill {

// Unlike a branch or a loop's body, the region goes through no passes and gets no program of its own.
struct FusedAttributes {
  // One graph of ops without effects.
  std::vector<Subgraph> graphs;

  const Graph& body() const { return *graphs.front(); }
  void visit(AttributeVisitor& visitor) { visitor.field("graphs", graphs); }
};

// Whether the op is elementwise, or a region of such ops, and computes no integers. Then it cannot fail.
bool is_float_map(const Op& op, const Attributes& attributes);

namespace ops {
extern const Op fused;
}  // namespace ops

}  // namespace graphmill
