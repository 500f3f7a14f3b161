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
// (indices, shape, new shape): the new indices, and the new shape with its -1 filled in.
extern const Op sparse_reshape;
// (indices): the positions of the entries in row-major order. Equal ones keep their order.
extern const Op sparse_order;
// (indices, shape, start, size): the indices within the box, the positions they come from, and its shape.
extern const Op sparse_slice;
// (indices, values, shape, default): the indices and values, by row and with an entry in each row; which rows
// were empty; and where each entry went.
extern const Op sparse_fill_empty_rows;
// (shape, values, default, partition, row count?): the rows, cut or padded to the shape, where -1 or a scalar
// means as large as needed. The partition is each value's row if there is a count, or else the row splits.
extern const Op ragged_to_dense;
// (first, second), SetAttributes, of integers or strings, with a set along each last axis: the indices,
// values and dense shape of the resulting sets, each in ascending order.
extern const Op combine_sets;
}  // namespace ops

void register_sparse_ops(OpList& list);

}  // namespace graphmill
