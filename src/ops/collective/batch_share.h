// The collective ops that the data-parallel pass adds. They join what the ranks made of their own batches.
#pragma once

#include "ir/op.h"

namespace graphmill {

// State::named<BatchShare>(""), which the host sets before each step. Where the data ends, the last ranks may
// have no batch. They run the step on another rank's, and add nothing to the results.
struct BatchShare {
  int ranks_with_batch = 1;
};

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
// (done, x...), BucketAttributes, internal: copies the tensors into the bucket, and starts to sum that across
// the ranks without waiting. The first input, from the start before, keeps the buckets' work in their order.
extern const Op start_sums;
// (done), BucketAttributes, internal: waits for the sums.
extern const Op finish_sums;
// (x), internal: the rows of the ranks with a batch.
extern const Op gather_shares;
// (), internal: the number of ranks with a batch, as an int64.
extern const Op batch_count;
}  // namespace ops

}  // namespace graphmill
