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

// [starts, length of x]: for each start, the numbers from it on.
Value* positions_from(NodeContext& node, Value* starts, Value* x);
// Those of queries that follow the keys of `past`, which may be null.
Value* positions_after(NodeContext& node, Value* past, Value* queries);

// How many keys a query sees on each side of its own position. Unset means all.
struct Reach {
  std::optional<int64_t> before;
  std::optional<int64_t> after;
};
// [batch or 1, 1, queries, keys], from the queries' positions [batch or 1, queries]. Null if all keys are in
// reach.
Value* keys_in_reach(NodeContext& node, Value* positions, Value* key_count, Reach reach);
// 0 where the condition holds, and else the number.
Value* bias_unless(NodeContext& node, Value* is_allowed, double number, const Value* like);
// Keys or values by heads, with zeros from each sequence's length on. A mask would not hide a NaN in a
// cache's unused part.
Value* zero_beyond(NodeContext& node, Value* cache, Value* lengths);
// Either may be null.
Value* sum_of(NodeContext& node, Value* first, Value* second);
// Zeros for the softmax's NaN, in the rows where the bias masks all keys.
Value* zero_rows_without_keys(NodeContext& node, Value* weights, Value* bias);

// Turns pairs among the first `rotated` elements of each head, or all for 0, by tables [batch, length,
// pairs].
Value* rotate(NodeContext& node, Value* x, Value* cosines, Value* sines, int64_t rotated,
              bool is_interleaved);

// For the com.microsoft ops, in which a scale of 0 asks for the default.
std::optional<float> read_nonzero_scale(NodeContext& node);

}  // namespace graphmill::onnx
