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
extern const Op transpose;  // (x), TransposeAttributes.
extern const Op concat;     // (x...), AxisAttributes.
extern const Op split;      // (x, sizes?), SplitAttributes. Without sizes, only the last part may be smaller.
extern const Op slice;      // (x, starts, ends, axes?, steps?)
extern const Op pad;  // (x, pads, value?, axes?), PadAttributes. All begins, then all ends; negative crops.
extern const Op expand;    // (x, shape), broadcasting both ways.
extern const Op tile;      // (x, repeats)
extern const Op triangle;  // (x, diagonal?), TriangleAttributes.
}  // namespace ops

void register_movement_ops(OpList& list);

}  // namespace graphmill
