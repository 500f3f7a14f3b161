// Ops that read or write at indices. A negative index counts from the end; one out of range is an error.
#pragma once

#include "ops/shape/shape.h"

namespace graphmill {

struct GatherNdAttributes {
  int64_t batch_axes = 0;
  void visit(AttributeVisitor& visitor) { visitor.field("batch_axes", batch_axes); }
};

namespace ops {
extern const Op gather;           // (x, indices), AxisAttributes.
extern const Op gather_elements;  // (x, indices), AxisAttributes.
extern const Op gather_nd;        // (x, indices), GatherNdAttributes.
extern const Op scatter_nd;       // (x, indices, updates). The last update of an element wins.
extern const Op one_hot;          // (indices, depth, [off, on]), AxisAttributes. Out of range gives all off.
extern const Op non_zero;         // (x): int64[rank, count].
}  // namespace ops

void register_indexing_ops(OpList& list);

}  // namespace graphmill
