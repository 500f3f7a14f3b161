// What the converters of attention ops share. They spell attention out as exporters do, and leave fusing it
// to the passes. "By heads" means [batch, heads, length, head size].
#pragma once

#include "import/onnx/layout_pieces.h"

namespace graphmill::onnx {

constexpr double masked = -std::numeric_limits<double>::infinity();

// A positive attribute.
int64_t read_count(NodeContext& node, std::string_view name);
// From [batch, length, heads * head size]. The count is a vector of one element.
Value* split_heads(NodeContext& node, Value* x, Value* count);
Value* join_heads(NodeContext& node, Value* x);

// The products of queries and keys by heads, times the scale. That is 1 / sqrt(head size) by default.
Value* scaled_scores(NodeContext& node, Value* queries, Value* keys, std::optional<float> scale);
// By the attribute `softcap`.
Value* apply_cap(NodeContext& node, Value* scores);
// Masks the keys that come after each query. The queries follow the keys of `past`, which may be null.
Value* causal_bias(NodeContext& node, Value* scores, Value* past);
// 0 where the condition holds, and else the number.
Value* bias_unless(NodeContext& node, Value* is_allowed, double number, const Value* like);
// Either may be null.
Value* sum_of(NodeContext& node, Value* first, Value* second);

// Turns pairs among the first `rotated` elements of each head, or all for 0, by tables [batch, length,
// pairs].
Value* rotate(NodeContext& node, Value* x, Value* cosines, Value* sines, int64_t rotated,
              bool is_interleaved);

// For the com.microsoft ops, in which a scale of 0 asks for the default.
std::optional<float> read_nonzero_scale(NodeContext& node);

}  // namespace graphmill::onnx
