// The rotary position embedding.
#pragma once

#include "ir/op.h"

namespace graphmill {

struct RotaryAttributes {
  // How many elements of the last axis turn, from the first on. 0 means all.
  int64_t rotated = 0;
  // Whether a pair is two neighbours. Otherwise it has one member in each half.
  bool interleaved = false;
  // Whether the tables have an entry for each element, rather than for each pair.
  bool full_tables = false;

  int64_t pairs_in(int64_t columns) const { return (rotated != 0 ? rotated : columns) / 2; }
  void visit(AttributeVisitor& visitor) {
    visitor.field("rotated", rotated);
    visitor.field("interleaved", interleaved);
    visitor.field("full_tables", full_tables);
  }
};

namespace ops {
extern const Op rotary;  // (x, cosines, sines), RotaryAttributes. Floats only.
}  // namespace ops

void register_rotary_ops(OpList& list);

}  // namespace graphmill
