// Ops that read or write at indices. A negative index counts from the end; one out of range is an error.
#pragma once

#include "ops/shape/shape.h"

namespace graphmill {

struct GatherNdAttributes {
  int64_t batch_axes = 0;
  void visit(AttributeVisitor& visitor) { visitor.field("batch_axes", batch_axes); }
};

namespace ops {
extern const Op gather;
extern const Op gather_elements;
extern const Op gather_nd;
extern const Op scatter_nd;
extern const Op one_hot;
extern const Op non_zero;
}  // namespace ops

void register_indexing_ops(OpList& list);

}  // namespace graphmill
