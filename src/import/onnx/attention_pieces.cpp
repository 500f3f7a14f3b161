#include "import/onnx/attention_pieces.h"

#include "ops/common/size_rules.h"
#include "ops/common/type_rules.h"
#include "ops/elementwise/activation.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/indexing/indexing.h"
#include "ops/linalg/matmul.h"
#include "ops/shape/movement.h"

namespace graphmill::onnx {

int64_t read_count(NodeContext& node, std::string_view name) {
  const int64_t count = node.integer(name);
  if (count < 1) fail(ErrorKind::bad_model, "{} must be positive, but is {}", name, count);
  if (count > largest_symbol_value) fail(ErrorKind::limit, "{} is too large: {}", name, count);
  return count;
}

Value* split_heads(NodeContext& node, Value* x, Value* count) {
  require_rank(x->type(), 3, "each of the queries, keys and values");
  Value* head_size = node.add(ops::div, {size_on(node, x, 2), count});
  x = reshape(node, x, {size_on(node, x, 0), size_on(node, x, 1), count, head_size});
  return transpose(node, x, {0, 2, 1, 3});
}

Value* join_heads(NodeContext& node, Value* x) {
  return reshape(node, transpose(node, x, {0, 2, 1, 3}),
                 {size_on(node, x, 0), size_on(node, x, 2), size_over(node, x, {1, 3})});
}

Value* scaled_scores(NodeContext& node, Value* queries, Value* keys, std::optional<float> scale) {
  Value* products = node.add(ops::mat_mul, {queries, transpose(node, keys, {0, 1, 3, 2})});
  if (scale) return with_scalar(node, ops::mul, products, *scale);
  Value* head_size = cast(node, size_on(node, queries, 3), element_of(queries));
  return node.add(ops::mul, {products, node.add(ops::reciprocal, {node.add(ops::sqrt, {head_size})})});
}

Value* apply_cap(NodeContext& node, Value* scores) {
  const float cap = node.real("softcap", 0);
  if (!(cap > 0)) return scores;
  Value* limit = scalar(node, cap, scores);
  Value* ratio = node.add(ops::div, {scores, limit});
  return node.add(ops::mul, {node.add(ops::activate, {ratio}, Activation{ActivationKind::tanh}), limit});
}

Value* positions_from(NodeContext& node, Value* starts, Value* x) {
  return node.add(ops::add, {reshape_to(node, starts, {-1, 1}), range_below(node, size_on(node, x, 2))});
}

Value* positions_after(NodeContext& node, Value* past, Value* queries) {
  return positions_from(node, past != nullptr ? size_on(node, past, 2) : list(node, {0}), queries);
}

Value* keys_in_reach(NodeContext& node, Value* positions, Value* key_count, Reach reach) {
  if (!reach.before && !reach.after) return nullptr;
  Value* own = insert_axes(node, positions, {1, 3});
  Value* keys = range_below(node, key_count);
  const auto edge = [&](const Op& op, int64_t distance) {
    return node.add(op, {own, list(node, {std::min(distance, longest_axis)})});
  };
  Value* from_first =
      reach.before ? node.add(ops::less_or_equal, {edge(ops::sub, *reach.before), keys}) : nullptr;
  if (!reach.after) return from_first;
  Value* to_last = node.add(ops::less_or_equal, {keys, edge(ops::add, *reach.after)});
  return from_first != nullptr ? node.add(ops::logical_and, {from_first, to_last}) : to_last;
}

Value* bias_unless(NodeContext& node, Value* is_allowed, double number, const Value* like) {
  return node.add(ops::where, {is_allowed, scalar(node, 0, like), scalar(node, number, like)});
}

Value* zero_beyond(NodeContext& node, Value* cache, Value* lengths) {
  Value* places = insert_axes(node, range_below(node, size_on(node, cache, 2)), {1});
  Value* is_filled = node.add(ops::less, {places, reshape_to(node, lengths, {-1, 1, 1, 1})});
  return node.add(ops::where, {is_filled, cache, scalar(node, 0, cache)});
}

Value* sum_of(NodeContext& node, Value* first, Value* second) {
  if (first == nullptr) return second;
  return second != nullptr ? node.add(ops::add, {first, second}) : first;
}

Value* zero_rows_without_keys(NodeContext& node, Value* weights, Value* bias) {
  Value* largest = reduce(node, Reduction::max, bias, rank_of(bias) > 0 ? list(node, {-1}) : list(node, {}));
  return node.add(ops::where,
                  {with_scalar(node, ops::equal, largest, masked), scalar(node, 0, weights), weights});
}

Value* rotate(NodeContext& node, Value* x, Value* cosines, Value* sines, int64_t rotated,
              bool is_interleaved) {
  if (rotated < 0) fail(ErrorKind::bad_model, "rotary_embedding_dim must not be negative");
  const bool is_partial = rotated > 0 && !(rank_of(x) == 4 && x->type().dim(3) == rotated);
  Value* part = is_partial ? slice_on(node, x, 3, 0, rotated) : x;
  // The two members of each pair lie along an axis of their own.
  const int64_t axis = is_interleaved ? 4 : 3;
  Value* two = list(node, {2});
  Value* count = node.add(ops::div, {size_on(node, part, 3), two});
  Value* pairs = reshape(node, part,
                         {slice_on(node, node.add(ops::shape_of, {x}), 0, 0, 3), is_interleaved ? count : two,
                          is_interleaved ? two : count});
  Value* first = slice_on(node, pairs, axis, 0, 1);
  Value* second = slice_on(node, pairs, axis, 1, 2);
  const auto times = [&](Value* member, Value* table) {
    require_rank(table->type(), 3, "each position's cosines and sines");
    return node.add(ops::mul, {member, insert_axes(node, cast(node, table, element_of(x)), {1, axis})});
  };
  Value* real = node.add(ops::sub, {times(first, cosines), times(second, sines)});
  Value* imaginary = node.add(ops::add, {times(first, sines), times(second, cosines)});
  Value* result = reshape_like(node, join_on(node, {real, imaginary}, axis), part);
  return is_partial ? join_on(node, {result, slice_on(node, x, 3, rotated, to_the_end)}, 3) : result;
}

std::optional<float> read_nonzero_scale(NodeContext& node) {
  const float scale = node.real("scale", 0);
  return scale != 0 ? std::optional(scale) : std::nullopt;
}

}  // namespace graphmill::onnx
