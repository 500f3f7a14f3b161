// Ops that copy elements to places that depend on shapes alone. Inputs follow ONNX's latest opset.
#pragma once

#include "ops/shape/shape.h"

namespace graphmill {

struct TransposeAttributes {
  // Output axis i is input axis permutation[i]. Empty reverses the axes.
  Shape permutation;
  void visit(AttributeVisitor& visitor) { visitor.field("permutation", permutation); }
};

struct SplitAttributes {
  int64_t axis = 0;
  int64_t parts = 1;
  void visit(AttributeVisitor& visitor) {
    visitor.field("axis", axis);
    visitor.field("parts", parts);
  }
};

enum class PadMode : std::uint8_t { constant, reflect, edge, wrap };

struct PadAttributes {
  PadMode mode = PadMode::constant;
  void visit(AttributeVisitor& visitor) {
    visitor.choice("mode", mode, {"constant", "reflect", "edge", "wrap"});
  }
};

struct TriangleAttributes {
  bool upper = true;
  void visit(AttributeVisitor& visitor) { visitor.field("upper", upper); }
};

namespace ops {
extern const Op transpose;
extern const Op concat;
extern const Op split;
extern const Op slice;
extern const Op pad;
extern const Op expand;
extern const Op tile;
extern const Op triangle;
}  // namespace ops

void register_movement_ops(OpList& list);

}  // namespace graphmill
