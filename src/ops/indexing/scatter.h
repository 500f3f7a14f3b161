// Ops that combine rows into the rows that indices name. Unlike in indexing.h, no index counts from the end.
#pragma once

#include "ir/op.h"

namespace graphmill {

enum class Combine : std::uint8_t { replace, add, sub, mul, div, min, max };

struct ScatterAttributes {
  Combine combine = Combine::replace;
  // Whether the last axis of the indices holds tuples, as in ScatterND. Otherwise each index names a row.
  bool has_tuples = false;
  // Whether an index out of range is passed over. Otherwise it is an error.
  bool skips_bad_indices = false;
  void visit(AttributeVisitor& visitor) {
    visitor.choice("combine", combine, {"replace", "add", "sub", "mul", "div", "min", "max"});
    visitor.field("tuples", has_tuples);
    visitor.field("skip_bad_indices", skips_bad_indices);
  }
};

enum class SegmentReduction : std::uint8_t { sum, product, min, max, mean, sqrt_n };

struct SegmentAttributes {
  // sqrt_n divides the sum by the square root of the number of rows.
  SegmentReduction reduction = SegmentReduction::sum;
  // Whether the ids are a vector that never falls. Otherwise rows with a negative id are dropped.
  bool is_sorted = false;
  void visit(AttributeVisitor& visitor) {
    visitor.choice("reduction", reduction, {"sum", "product", "min", "max", "mean", "sqrt_n"});
    visitor.field("sorted", is_sorted);
  }
};

struct PartitionAttributes {
  int64_t parts = 1;
  void visit(AttributeVisitor& visitor) { visitor.field("parts", parts); }
};

// Does what Scatter does, in place, for shapes that its type rule accepts. It writes nothing if it fails.
void scatter_into(const TensorView& target, const TensorView& indices, const TensorView& updates,
                  const ScatterAttributes& attributes);

namespace ops {
extern const Op scatter;
extern const Op segment_reduce;
extern const Op partition;
extern const Op stitch;
}  // namespace ops

void register_scatter_ops(OpList& list);

}  // namespace graphmill
