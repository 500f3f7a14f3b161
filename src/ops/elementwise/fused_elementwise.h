// A region of float32 elementwise ops as one op. Its attribute is a small program, whose registers each hold
// a stretch of floats. There, a truth value is 1 or 0.
#pragma once

#include <array>

#include "ir/op.h"

namespace graphmill {

// The limit on a program's inputs, and on its registers.
constexpr int max_fused_values = 8;

struct FusedOperand {
  enum class Kind : std::uint8_t { number, input, in_register };

  Kind kind = Kind::number;
  int index = 0;
  float number = 0;
};

using FusedOperands = std::array<FusedOperand, 3>;

struct FusedInstruction {
  const Op* op = nullptr;
  Attributes attributes;
  // A register. The last instruction writes the output instead, so no input changes before it is read.
  int target = 0;
  // As many as the op requires.
  FusedOperands operands;
};

struct FusedElementwiseAttributes {
  std::vector<FusedInstruction> instructions;

  // One string, as in "r0 = Mul x0 0.5; r0 = Add r0 x1". Activate's operand is followed by the position of
  // its kind, alpha and beta.
  void visit(AttributeVisitor& visitor);
};

// Whether a program may hold the op.
bool is_fusable(const Op& op);

namespace ops {
// (x...), FusedElementwiseAttributes. The inputs are float32 or bool, and broadcast to the float32 output.
extern const Op fused_elementwise;
}  // namespace ops

}  // namespace graphmill
