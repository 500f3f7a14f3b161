// A sparse tensor travels through a dataset as one string, so that it can be shuffled, batched and saved like
// any component. The bytes are private to these ops.
#pragma once

#include "ir/op.h"

namespace graphmill {

struct UnpackSparseAttributes {
  ElementType element = ElementType::float32;
  void visit(AttributeVisitor& visitor) { visitor.field("element", element); }
};

namespace ops {
extern const Op pack_sparse;
extern const Op unpack_sparse;
}  // namespace ops

}  // namespace graphmill
