// TensorFlow 1's control flow, which exists only at the head of the pipeline and in the token interpreter.
//
// A value may be dead. A node other than Merge with a dead data or control input does not run, and its
// outputs are dead. A node runs in the frame of its inputs. Constants without control inputs, and nodes
// without effects that are computed from those alone, are free: they belong to no frame and are never dead.
//
// The graph stays acyclic: a back edge is a name that a NextIteration shares with a Merge.
#pragma once

#include "ir/graph.h"

namespace graphmill {

struct EnterAttributes {
  std::string frame;
  // Whether every trip sees the value, and not just the first.
  bool is_constant = false;
  void visit(AttributeVisitor& visitor) {
    visitor.field("frame", frame);
    visitor.field("is_constant", is_constant);
  }
};

struct BackEdgeAttributes {
  // Empty for a Merge that closes no loop.
  std::string back_edge;
  void visit(AttributeVisitor& visitor) { visitor.field("back_edge", back_edge); }
};

namespace ops {
extern const Op enter;
extern const Op exit;
extern const Op route;  // Switch
extern const Op merge;
extern const Op next_iteration;
extern const Op loop_cond;
}  // namespace ops

bool is_frame_op(const Node& node);

void register_frame_ops(OpList& list);

}  // namespace graphmill
