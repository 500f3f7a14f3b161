// Multi-head attention as one op.
#pragma once

#include "ir/op.h"

namespace graphmill {

// Head h of the queries is the head_size columns from query_offset + h * head_size, and likewise for keys and
// values. So all three inputs may be one tensor, from one product. An input of rank 4, such as a cache, has
// an axis for the heads, and each head starts at the offset. It may have fewer heads, each for a group of
// neighbours.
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
  // The score where `visible` is false.
  float hidden_score = 0;

  void visit(AttributeVisitor& visitor) {
    visitor.field("heads", heads);
    visitor.field("head_size", head_size);
    visitor.field("value_head_size", value_head_size);
    visitor.field("query_offset", query_offset);
    visitor.field("key_offset", key_offset);
    visitor.field("value_offset", value_offset);
    visitor.field("scale", scale);
    visitor.field("zero_nan", zero_nan);
    visitor.field("hidden_score", hidden_score);
  }
};

constexpr int attention_mask_input = 3;
constexpr int attention_visible_input = 4;
constexpr int attention_zeroed_input = 5;

// Where one head lies in the queries, keys or values. The stride of a single position is 0, so it broadcasts.
struct HeadLayout {
  HeadLayout(const Shape& shape, int64_t heads, int64_t offset, int64_t size, int64_t batch, int64_t head);

  int64_t start;
  int64_t stride;
};

// Where one head's scores lie in a mask.
struct MaskLayout {
  MaskLayout(const Shape& shape, int64_t batch, int64_t head);

  int64_t start;
  // 0 where the mask broadcasts.
  int64_t row_stride;
  int64_t column_stride;
};

namespace ops {
extern const Op attention;
}  // namespace ops

void register_attention_ops(OpList& list);

}  // namespace graphmill
