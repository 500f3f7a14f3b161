// Ops that combine or rank the elements along axes.
#pragma once

#include "ir/op.h"

namespace graphmill {

enum class Reduction : std::uint8_t { sum, mean, product, max, min, log_sum_exp };

struct ReduceAttributes {
  Reduction reduction = Reduction::sum;
  bool keep_dims = true;
  // Whether absent or empty axes mean all axes, and not none.
  bool empty_means_all = true;
  void visit(AttributeVisitor& visitor) {
    visitor.choice("reduction", reduction, {"sum", "mean", "product", "max", "min", "log_sum_exp"});
    visitor.field("keep_dims", keep_dims);
    visitor.field("empty_means_all", empty_means_all);
  }
};

struct ArgReduceAttributes {
  int64_t axis = 0;
  bool largest = true;
  bool keep_dims = true;
  bool last_wins = false;
  void visit(AttributeVisitor& visitor) {
    visitor.field("axis", axis);
    visitor.field("largest", largest);
    visitor.field("keep_dims", keep_dims);
    visitor.field("last_wins", last_wins);
  }
};

struct TopKAttributes {
  int64_t axis = -1;
  bool largest = true;
  void visit(AttributeVisitor& visitor) {
    visitor.field("axis", axis);
    visitor.field("largest", largest);
  }
};

struct CumSumAttributes {
  bool exclusive = false;
  bool reverse = false;
  void visit(AttributeVisitor& visitor) {
    visitor.field("exclusive", exclusive);
    visitor.field("reverse", reverse);
  }
};

// The axes that a Reduce covers, non-negative and rising. `listed` is empty where the input is absent.
Shape reduced_axes(const ReduceAttributes& attributes, std::span<const int64_t> listed, int rank);
// The same for a node. Unset where its rank or its list is not known.
std::optional<Shape> reduced_axes_of(const Node& reduce);

namespace ops {
extern const Op reduce;
extern const Op arg_reduce;
extern const Op top_k;
extern const Op cum_sum;
}  // namespace ops

void register_reduction_ops(OpList& list);

}  // namespace graphmill
