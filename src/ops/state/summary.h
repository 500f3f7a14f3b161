// The op that reports a value for a person to watch.
#pragma once

#include "ir/boundary_ops.h"

namespace graphmill {

struct SummaryAttributes {
  SummaryKind kind = SummaryKind::scalar;
  std::string name;
  // For a histogram: the value has a row (left edge, right edge, count) for each bucket. What is reported is
  // as many numbers, spread over each bucket.
  bool has_buckets = false;
  void visit(AttributeVisitor& visitor) {
    visit_summary_kind(visitor, "kind", kind);
    visitor.field("name", name);
    visitor.field("buckets", has_buckets);
  }
};

namespace ops {
extern const Op summary;
}  // namespace ops

void register_summary_ops(OpList& list);

}  // namespace graphmill
