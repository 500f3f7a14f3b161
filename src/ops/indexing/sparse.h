// Ops on sparse tensors, which are int64 indices [count, rank], values [count] and an int64 dense shape, and
// on ragged ones.
#pragma once

#include "ir/op.h"

namespace graphmill {

enum class SetOperation : std::uint8_t { difference, intersection, either };

struct SetAttributes {
  SetOperation operation = SetOperation::difference;
  void visit(AttributeVisitor& visitor) {
    visitor.choice("operation", operation, {"difference", "intersection", "union"});
  }
};

namespace ops {
extern const Op sparse_reshape;
extern const Op sparse_order;
extern const Op sparse_slice;
extern const Op sparse_fill_empty_rows;
extern const Op ragged_to_dense;
extern const Op combine_sets;
}  // namespace ops

void register_sparse_ops(OpList& list);

}  // namespace graphmill
