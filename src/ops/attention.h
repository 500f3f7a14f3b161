// Multi-head attention as one op.
#pragma once

#include "ir/op.h"

namespace graphmill {

// Head h of the queries is the head_size columns from query_offset + h * head_size, and likewise for keys and
// values. So all three inputs may be one tensor, from one product.
struct AttentionAttributes {
  int64_t heads = 1;
  int64_t head_size = 1;
  int64_t value_head_size = 1;
  int64_t query_offset = 0;
  int64_t key_offset = 0;
  int64_t value_offset = 0;
  float scale = 1;
  // Turns NaN probabilities, as of a row that is wholly masked by -infinity, into zeros.
  bool zero_nan = false;

  void visit(AttributeVisitor& visitor) {
    visitor.field("heads", heads);
    visitor.field("head_size", head_size);
    visitor.field("value_head_size", value_head_size);
    visitor.field("query_offset", query_offset);
    visitor.field("key_offset", key_offset);
    visitor.field("value_offset", value_offset);
    visitor.field("scale", scale);
    visitor.field("zero_nan", zero_nan);
  }
};

namespace ops {
// (queries[batch, rows, any], keys[batch, length, any], values[batch, length, any], mask?), internal:
// softmax(scale * Q K' + mask) V for each head, as [batch, rows, heads * value_head_size]. The mask has rank
// 4 or less, and broadcasts to [batch, heads, rows, length].
extern const Op attention;
}  // namespace ops

void register_attention_ops(OpList& list);

}  // namespace graphmill
