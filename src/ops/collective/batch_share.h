// The collective ops that the data-parallel pass adds. They join what the ranks made of their own batches.
#pragma once

#include "ir/op.h"

namespace graphmill {

struct BucketAttributes {
  // Pairs a start with its finish.
  std::string name;
  // Of the tensors in the bucket, which share an element type: float32, float64 or int64.
  std::vector<TensorType> types;
  void visit(AttributeVisitor& visitor) {
    visitor.field("name", name);
    visitor.list("types", types);
  }
};

namespace ops {
extern const Op start_sums;
extern const Op finish_sums;
extern const Op gather_shares;
extern const Op batch_count;
}  // namespace ops

}  // namespace graphmill
