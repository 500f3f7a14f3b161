// The scatter that is GatherElements the other way round.
#pragma once

#include "ops/indexing/scatter.h"

namespace graphmill {

struct ScatterElementsAttributes {
  int64_t axis = 0;
  Combine combine = Combine::replace;
  void visit(AttributeVisitor& visitor) {
    visitor.field("axis", axis);
    visitor.choice("combine", combine, {"replace", "add", "sub", "mul", "div", "min", "max"});
  }
};

namespace ops {
extern const Op scatter_elements;
}  // namespace ops

}  // namespace graphmill
