// Attention and its rotary embedding, spelt out as exporters do; fusing them is left to the passes.
#include "import/onnx/attention_pieces.h"
#include "import/onnx/converters.h"
#include "ops/common/type_rules.h"
#include "ops/elementwise/binary.h"
#include "ops/indexing/indexing.h"
#include "ops/linalg/matmul.h"
#include "ops/nn/normalisation.h"
#include "ops/shape/movement.h"

namespace graphmill::onnx {
namespace {

// The input as [batch, heads, length, head size].
Value* by_heads(NodeContext& node, int index, std::string_view count_name) {
  Value* x = node.input(index);
  if (rank_of(node.input(0)) == 4) {
    if (rank_of(x) != 4)
      fail(ErrorKind::bad_model, "the keys and values must have rank 4, as the queries do");
    if (const int64_t heads = node.integer(count_name, 0); heads != 0)
      require_equal(x->type().dim(1), heads, count_name);
    return x;
  }
  return split_heads(node, x, list(node, {read_count(node, count_name)}));
}

// The reverse of by_heads, in the first input's element type.
Value* as_first_input(NodeContext& node, Value* x) {
  if (rank_of(node.input(0)) == 3) x = join_heads(node, x);
  return cast(node, x, element_of(node.input(0)));
}

// The keys (1) or the values (2) after those of the cache, which is also the output of that number.
Value* with_cache(NodeContext& node, int index) {
  Value* x = by_heads(node, index, "kv_num_heads");
  if (Value* past = node.optional_input(3 + index)) x = join_on(node, {past, x}, 2);
  node.set_output(index, x);
  return x;
}

// Where there are more heads of queries, neighbours among them share one head of keys and values.
Value* for_each_query_head(NodeContext& node, Value* x, Value* queries) {
  if (x->type().dim(1) == queries->type().dim(1)) return x;
  Value* heads = size_on(node, queries, 1);
  Value* copies =
      node.add(ops::concat, {node.add(ops::div, {heads, size_on(node, x, 1)}), list(node, {1, 1})});
  Value* repeated = node.add(ops::expand, {node.add(ops::unsqueeze, {x, list(node, {2})}), copies});
  return reshape(node, repeated, {size_on(node, x, 0), heads, size_on(node, x, 2), size_on(node, x, 3)});
}

Value* listed_bias(NodeContext& node, Value* mask, Value* scores) {
  Value* never = scalar(node, masked, scores);
  Value* bias = element_of(mask) == ElementType::boolean ? bias_unless(node, mask, masked, scores)
                                                         : cast(node, mask, element_of(scores));
  if (node.opset() < 24 || rank_of(bias) == 0 || bias->type().dim(-1) == scores->type().dim(-1)) return bias;
  // Since opset 24, the keys beyond the end of a mask are masked.
  Value* lack = node.add(ops::sub, {size_on(node, scores, -1), size_on(node, bias, -1)});
  Value* none = list(node, {0});
  Value* pads = node.add(ops::concat, {none, node.add(ops::max, {lack, none})});
  return node.add(ops::pad, {bias, pads, never, list(node, {-1})});
}

// [batch], or null: how much of a cache that lies outside the op is filled.
Value* filled_lengths(NodeContext& node) {
  Value* lengths = node.optional_input(6);
  if (lengths != nullptr) require_rank(lengths->type(), 1, "nonpad_kv_seqlen");
  return lengths;
}

// The queries follow the past keys, or are the last tokens in such a cache.
Value* query_positions(NodeContext& node, Value* scores) {
  Value* past = node.optional_input(4);
  Value* lengths = filled_lengths(node);
  if (past != nullptr || lengths == nullptr) return positions_after(node, past, scores);
  return positions_from(node, node.add(ops::sub, {lengths, size_on(node, scores, 2)}), scores);
}

Reach read_reach(NodeContext& node) {
  const auto side = [&](std::string_view name) {
    const int64_t size = node.integer(name, -1);
    if (size < -1) fail(ErrorKind::bad_model, "{} must be -1 or more, but is {}", name, size);
    return size >= 0 ? std::optional(size) : std::nullopt;
  };
  Reach reach{side("left_window_size"), side("right_window_size")};
  if (node.flag("is_causal")) reach.after = 0;
  return reach;
}

// Null without masks. They are summed first, since they are smaller than the scores, and so that one mask can
// be fused.
Value* total_bias(NodeContext& node, Value* scores, Reach reach) {
  Value* sum = nullptr;
  if (Value* mask = node.optional_input(3)) sum = listed_bias(node, mask, scores);
  const auto allow_only = [&](Value* keys) {
    sum = sum_of(node, sum, bias_unless(node, keys, masked, scores));
  };
  Value* key_count = size_on(node, scores, 3);
  if (Value* keys = keys_in_reach(node, query_positions(node, scores), key_count, reach)) allow_only(keys);
  if (Value* lengths = filled_lengths(node))
    allow_only(node.add(ops::less, {range_below(node, key_count), insert_axes(node, lengths, {1, 2, 3})}));
  return sum;
}

// The cosines (1) or the sines (2), as [batch, length, pairs].
Value* rotation_table(NodeContext& node, int index) {
  Value* table = node.input(index);
  Value* positions = node.optional_input(3);
  return positions != nullptr ? node.add(ops::gather, {table, positions}) : table;
}

}  // namespace

Value* attention(NodeContext& node) {
  // Softmax is in float32 or better.
  node.ignore("softmax_precision");
  require_float(node.input(0)->type(), "the queries");
  Value* queries = widen(node, by_heads(node, 0, "q_num_heads"));
  Value* keys = cast(node, with_cache(node, 1), element_of(queries));
  Value* values = cast(node, with_cache(node, 2), element_of(queries));
  const auto filled_part = [&](Value* cache) {
    Value* lengths = filled_lengths(node);
    return for_each_query_head(node, lengths != nullptr ? zero_beyond(node, cache, lengths) : cache, queries);
  };

  const std::optional<float> scale = node.has("scale") ? std::optional(node.real("scale")) : std::nullopt;
  std::vector<Value*> stages = {scaled_scores(node, queries, filled_part(keys), scale)};
  stages.push_back(apply_cap(node, stages.back()));
  const Reach reach = read_reach(node);
  Value* bias = total_bias(node, stages.back(), reach);
  stages.push_back(sum_of(node, stages.back(), bias));
  stages.push_back(node.add(ops::softmax, {stages.back()}));
  // Without any of these, every query sees the first key.
  if (node.optional_input(3) != nullptr || filled_lengths(node) != nullptr || reach.before)
    stages.back() = zero_rows_without_keys(node, stages.back(), bias);

  const int64_t shown = node.integer("qk_matmul_output_mode", 0);
  if (shown < 0 || shown >= std::ssize(stages))
    fail(ErrorKind::bad_model, "qk_matmul_output_mode {} is out of range", shown);
  if (shown < 2 && filled_lengths(node) != nullptr) {
    // The scores before the masks are of all keys.
    stages[0] = scaled_scores(node, queries, for_each_query_head(node, keys, queries), scale);
    stages[1] = apply_cap(node, stages[0]);
  }
  node.set_output(3, cast(node, stages[shown], element_of(node.input(0))));
  return as_first_input(node, node.add(ops::mat_mul, {stages.back(), filled_part(values)}));
}

Value* rotary_embedding(NodeContext& node) {
  Value* x = widen(node, by_heads(node, 0, "num_heads"));
  Value* cosines = rotation_table(node, 1);
  Value* sines = rotation_table(node, 2);
  return as_first_input(node, rotate(node, x, cosines, sines, node.integer("rotary_embedding_dim", 0),
                                     node.flag("interleaved")));
}

}  // namespace graphmill::onnx
