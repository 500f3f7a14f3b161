// Sequences of tensors, behind a scalar handle. An op that changes a sequence gives a handle: the same one if
// the sequence is mutable, and otherwise that of a new version, while the old one keeps its contents.
//
// An `element_shape` input is an integer vector with -1 for an unknown size, or a scalar for an unknown rank.
// Unset elements read as zeros.
#pragma once

#include "ir/op.h"

namespace graphmill {

struct NewSequenceAttributes {
  // Of the elements.
  TensorType type;
  bool is_mutable = false;
  // Whether a write beyond the end extends it.
  bool grows = false;
  // Whether unset elements take the sizes that nothing declares from the last one written.
  bool infers_shape = true;
  void visit(AttributeVisitor& visitor) {
    visitor.field("type", type);
    visitor.field("mutable", is_mutable);
    visitor.field("grows", grows);
    visitor.field("infer_shape", infers_shape);
  }
};

struct SequenceWriteAttributes {
  // Whether this write may extend even a sequence that does not grow.
  bool grows = false;
  void visit(AttributeVisitor& visitor) { visitor.field("grows", grows); }
};

// An element that contradicts `type` is an error.
struct SequenceReadAttributes {
  TensorType type;
  void visit(AttributeVisitor& visitor) { visitor.field("type", type); }
};

struct SequenceGradientAttributes {
  std::string source;
  void visit(AttributeVisitor& visitor) { visitor.field("source", source); }
};

namespace ops {
extern const Op sequence_new;
extern const Op sequence_write;
extern const Op sequence_scatter;
extern const Op sequence_split;
extern const Op sequence_push;
extern const Op sequence_resize;
extern const Op sequence_zeros_like;
extern const Op sequence_add;
extern const Op sequence_gradient;
extern const Op sequence_read;
extern const Op sequence_pop;
extern const Op sequence_gather;
extern const Op sequence_concat;
extern const Op sequence_size;
extern const Op sequence_element_shape;
extern const Op after;
}  // namespace ops

void register_sequence_read_ops(OpList& list);
void register_sequence_write_ops(OpList& list);

}  // namespace graphmill
