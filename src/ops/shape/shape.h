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
extern const Op identity;
extern const Op reshape;
extern const Op flatten;
extern const Op squeeze;
extern const Op unsqueeze;
extern const Op trans_shape;
extern const Op memcpy;
extern const Op shape_of;  // Shape
extern const Op shape_value;
extern const Op range;
}  // namespace ops

void register_shape_ops(OpList& list);

}  // namespace graphmill
