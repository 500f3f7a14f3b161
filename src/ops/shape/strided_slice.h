// Slices whose meaning does not depend on knowing the rank: NumPy's indexing, and blocks of a given size.
#pragma once

#include "ir/op.h"

namespace graphmill {

// Bit i of a mask is about entry i of the begins, ends and steps, as in TensorFlow.
struct StridedSliceAttributes {
  int64_t begin_mask = 0;
  int64_t end_mask = 0;
  int64_t ellipsis_mask = 0;
  int64_t new_axis_mask = 0;
  int64_t shrink_axis_mask = 0;
  void visit(AttributeVisitor& visitor) {
    visitor.field("begin_mask", begin_mask);
    visitor.field("end_mask", end_mask);
    visitor.field("ellipsis_mask", ellipsis_mask);
    visitor.field("new_axis_mask", new_axis_mask);
    visitor.field("shrink_axis_mask", shrink_axis_mask);
  }
};

using DimSpan = std::span<const Dim>;
// Unlike Dims it needs no heap for the usual ranks, so neither do the kernels.
using DimList = absl::InlinedVector<Dim, 8>;

struct SlicePlan {
  struct Axis {
    Dim start;
    Dim count;
    Dim step = 1;
  };

  // One for each axis of the input.
  absl::InlinedVector<Axis, 8> axes;
  // The result's, with new axes and without dropped ones.
  DimList shape;
  // Whether no single index can be out of range.
  bool is_safe = true;
};

SlicePlan plan_strided_slice(DimSpan shape, DimSpan begins, DimSpan ends, DimSpan steps,
                             const StridedSliceAttributes& masks);

namespace ops {
extern const Op strided_slice;
extern const Op strided_update;
extern const Op slice_block;
}  // namespace ops

void register_strided_slice_ops(OpList& list);

}  // namespace graphmill
