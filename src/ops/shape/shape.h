// Ops that read or change shapes and leave the elements as they are. Axes may be negative.
#pragma once

#include "ir/op.h"

namespace graphmill {

struct AxisAttributes {
  int64_t axis = 0;
  void visit(AttributeVisitor& visitor) { visitor.field("axis", axis); }
};

struct ReshapeAttributes {
  // Whether 0 in the target means zero, and not the input's size on that axis.
  bool allow_zero = false;
  void visit(AttributeVisitor& visitor) { visitor.field("allow_zero", allow_zero); }
};

// Every dimension is known, and taken literally.
struct TargetShapeAttributes {
  Dims shape;
  void visit(AttributeVisitor& visitor) { visitor.field("shape", shape); }
};

// Every element is known.
struct ShapeValueAttributes {
  ElementType element = ElementType::int64;
  Shape shape;
  Dims contents;
  void visit(AttributeVisitor& visitor) {
    visitor.field("element", element);
    visitor.field("shape", shape);
    visitor.field("contents", contents);
  }
};

namespace ops {
extern const Op identity;     // (x), a view.
extern const Op reshape;      // (x, target), ReshapeAttributes, a view. One size may be -1.
extern const Op flatten;      // (x), AxisAttributes with the axis in [-rank, rank], a view of rank 2.
extern const Op squeeze;      // (x, axes?), a view. Without axes, drops every size of 1.
extern const Op unsqueeze;    // (x, axes), a view.
extern const Op trans_shape;  // (x), TargetShapeAttributes, a view. No engine runs it.
extern const Op memcpy;       // (x), TargetShapeAttributes, internal. A view where the planner allows.
extern const Op shape_of;     // (x), named Shape: an int64 vector.
extern const Op shape_value;  // (), ShapeValueAttributes, internal: a small tensor computed from symbols.
extern const Op range;        // (start, limit, step)
}  // namespace ops

void register_shape_ops(OpList& list);

}  // namespace graphmill
