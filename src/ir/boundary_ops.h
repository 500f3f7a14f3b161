// The ops at a graph's boundary. Since outputs are nodes too, being an output is an ordinary use.
#pragma once

#include "ir/op.h"
#include "ir/summary.h"

namespace graphmill {

// The input's name is its value's name.
struct InputAttributes {
  TensorType type;
  void visit(AttributeVisitor& visitor) { visitor.field("type", type); }
};

struct ConstantAttributes {
  Tensor value;
  void visit(AttributeVisitor& visitor) { visitor.field("value", value); }
};

inline void visit_summary_kind(AttributeVisitor& visitor, std::string_view name, SummaryKind& kind) {
  visitor.choice(name, kind, {"none", "scalar", "histogram", "image", "text"});
}

struct OutputAttributes {
  std::string name;
  // Set for the outputs that extract-summaries appends. They are the graph's table of summaries.
  SummaryKind summary = SummaryKind::none;
  void visit(AttributeVisitor& visitor) {
    visitor.field("name", name);
    visit_summary_kind(visitor, "summary", summary);
  }
};

namespace ops {
extern const Op input;
extern const Op constant;
extern const Op output;
}  // namespace ops

void register_boundary_ops(OpList& list);

}  // namespace graphmill
