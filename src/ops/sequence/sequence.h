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
// (size, element_shape?, size_limit?), NewSequenceAttributes. A negative limit is none.
extern const Op sequence_new;
// (sequence, value, index), SequenceWriteAttributes. A mutable sequence takes one write for each element.
extern const Op sequence_write;
// (sequence, values, indices?), SequenceWriteAttributes: writes the rows, by default from element 0 on.
extern const Op sequence_scatter;
// (sequence, values, lengths), SequenceWriteAttributes: writes blocks of that many rows, from element 0 on.
extern const Op sequence_split;
extern const Op sequence_push;        // (sequence, value)
extern const Op sequence_resize;      // (sequence, size)
extern const Op sequence_zeros_like;  // (sequence)
extern const Op sequence_add;         // (sequence, sequence): the sums of their elements.
// (sequence), SequenceGradientAttributes: the mutable sequence, one for each source, in which writes add up.
extern const Op sequence_gradient;

// These have SequenceReadAttributes.
extern const Op sequence_read;    // (sequence, element_shape?, index)
extern const Op sequence_pop;     // (sequence, element_shape?): the sequence and its former last element.
extern const Op sequence_gather;  // (sequence, element_shape?, indices?): the elements, stacked.
// (sequence, element_shape?, lengths of unset elements?): the elements joined on axis 0, and their lengths.
extern const Op sequence_concat;

extern const Op sequence_size;           // (sequence): an int32.
extern const Op sequence_element_shape;  // (sequence): an int64 element_shape.

// (x, others...): x, once the others exist. It orders the uses of a mutable sequence by data edges.
extern const Op after;
}  // namespace ops

void register_sequence_read_ops(OpList& list);
void register_sequence_write_ops(OpList& list);

}  // namespace graphmill
