// Attention and its rotary embedding, spelt out as exporters do; fusing them is left to the passes.
#include "import/onnx/converters.h"
#include "import/onnx/layout_pieces.h"
#include "ops/activation.h"
#include "ops/binary.h"
#include "ops/indexing.h"
#include "ops/matrix.h"
#include "ops/movement.h"
#include "ops/normalisation.h"
#include "ops/type_rules.h"
#include "ops/unary.h"

namespace graphmill::onnx {
namespace {

constexpr double masked = -std::numeric_limits<double>::infinity();

// The input as [batch, heads, length, head size].
Value* by_heads(NodeContext& node, int index, std::string_view count_name) {
  Value* x = node.input(index);
  if (rank_of(node.input(0)) == 4) {
    require_rank(x->type(), 4, "each of the keys and values");
    if (const int64_t heads = node.integer(count_name, 0); heads != 0 && x->type().shape)
      require_equal(x->type().dim(1), heads, count_name);
    return x;
  }
  require_rank(x->type(), 3, "each of the queries, keys and values");
  const int64_t heads = node.integer(count_name);
  if (heads < 1) fail(ErrorKind::bad_model, "{} must be positive, but is {}", count_name, heads);
  Value* head_size = node.add(ops::div, {size_on(node, x, 2), list(node, {heads})});
  x = reshape(node, x, {size_on(node, x, 0), size_on(node, x, 1), list(node, {heads}), head_size});
  return transpose(node, x, {0, 2, 1, 3});
}

// The reverse of by_heads, in the first input's element type.
Value* as_first_input(NodeContext& node, Value* x) {
  if (rank_of(node.input(0)) == 3)
    x = reshape(node, transpose(node, x, {0, 2, 1, 3}),
                {size_on(node, x, 0), size_on(node, x, 2), size_over(node, x, {1, 3})});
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

Value* read_scale(NodeContext& node, Value* queries) {
  if (node.has("scale")) return scalar(node, node.real("scale"), queries);
  Value* head_size = cast(node, size_on(node, queries, 3), element_of(queries));
  return node.add(ops::reciprocal, {node.add(ops::sqrt, {head_size})});
}

Value* listed_bias(NodeContext& node, Value* mask, Value* scores) {
  Value* never = scalar(node, masked, scores);
  Value* bias = element_of(mask) == ElementType::boolean
                    ? node.add(ops::where, {mask, scalar(node, 0, scores), never})
                    : cast(node, mask, element_of(scores));
  if (node.opset() < 24 || rank_of(bias) == 0 || bias->type().dim(-1) == scores->type().dim(-1)) return bias;
  // Since opset 24, the keys beyond the end of a mask are masked.
  Value* lack = node.add(ops::sub, {size_on(node, scores, -1), size_on(node, bias, -1)});
  Value* none = list(node, {0});
  Value* pads = node.add(ops::concat, {none, node.add(ops::max, {lack, none})});
  return node.add(ops::pad, {bias, pads, never, list(node, {-1})});
}

Value* causal_bias(NodeContext& node, Value* scores) {
  Value* shape = node.add(ops::concat, {size_on(node, scores, 2), size_on(node, scores, 3)});
  Value* everywhere = node.add(ops::expand, {scalar(node, masked, scores), shape});
  Value* diagonal = scalar(node, 1, shape);
  if (Value* past = node.optional_input(4))
    diagonal = node.add(ops::add, {diagonal, reshape_to(node, size_on(node, past, 2), {})});
  return node.add(ops::triangle, {everywhere, diagonal});
}

Value* padding_bias(NodeContext& node, Value* lengths, Value* scores) {
  require_rank(lengths->type(), 1, "nonpad_kv_seqlen");
  Value* is_key = node.add(
      ops::less, {range_below(node, size_on(node, scores, 3)), insert_axes(node, lengths, {1, 2, 3})});
  return node.add(ops::where, {is_key, scalar(node, 0, scores), scalar(node, masked, scores)});
}

// The biases are summed first, since they are smaller than the scores, and so that one mask can be fused.
Value* apply_masks(NodeContext& node, Value* scores) {
  Value* sum = nullptr;
  const auto add = [&](Value* bias) { sum = sum != nullptr ? node.add(ops::add, {sum, bias}) : bias; };
  if (Value* mask = node.optional_input(3)) add(listed_bias(node, mask, scores));
  if (node.flag("is_causal")) add(causal_bias(node, scores));
  if (Value* lengths = node.optional_input(6)) add(padding_bias(node, lengths, scores));
  return sum != nullptr ? node.add(ops::add, {scores, sum}) : scores;
}

Value* apply_cap(NodeContext& node, Value* scores) {
  const float cap = node.real("softcap", 0);
  if (!(cap > 0)) return scores;
  Value* limit = scalar(node, cap, scores);
  Value* ratio = node.add(ops::div, {scores, limit});
  return node.add(ops::mul, {node.add(ops::activate, {ratio}, Activation{ActivationKind::tanh}), limit});
}

// The cosines (1) or the sines (2), as [batch, 1, length, pairs].
Value* rotation_table(NodeContext& node, int index) {
  Value* table = node.input(index);
  if (Value* positions = node.optional_input(3)) table = node.add(ops::gather, {table, positions});
  require_rank(table->type(), 3, "each position's cosines and sines");
  return insert_axes(node, widen(node, table), {1});
}

}  // namespace

Value* attention(NodeContext& node) {
  // Softmax is in float32 or better.
  node.ignore("softmax_precision");
  require_float(node.input(0)->type(), "the queries");
  Value* queries = widen(node, by_heads(node, 0, "q_num_heads"));
  Value* keys = for_each_query_head(node, cast(node, with_cache(node, 1), element_of(queries)), queries);
  Value* values = for_each_query_head(node, cast(node, with_cache(node, 2), element_of(queries)), queries);

  Value* products = node.add(ops::mat_mul, {queries, transpose(node, keys, {0, 1, 3, 2})});
  std::vector<Value*> stages = {node.add(ops::mul, {products, read_scale(node, queries)})};
  stages.push_back(apply_masks(node, stages.back()));
  stages.push_back(apply_cap(node, stages.back()));
  stages.push_back(node.add(ops::softmax, {stages.back()}));
  const int64_t shown = node.integer("qk_matmul_output_mode", 0);
  if (shown < 0 || shown >= std::ssize(stages))
    fail(ErrorKind::bad_model, "qk_matmul_output_mode {} is out of range", shown);
  node.set_output(3, cast(node, stages[shown], element_of(node.input(0))));
  return as_first_input(node, node.add(ops::mat_mul, {stages.back(), values}));
}

Value* rotary_embedding(NodeContext& node) {
  Value* x = widen(node, by_heads(node, 0, "num_heads"));
  const int64_t rotated = node.integer("rotary_embedding_dim", 0);
  if (rotated < 0) fail(ErrorKind::bad_model, "rotary_embedding_dim must not be negative");
  Value* part = rotated > 0 ? slice_on(node, x, 3, 0, rotated) : x;
  // The two members of each pair lie along an axis of their own.
  const int64_t axis = node.flag("interleaved") ? 4 : 3;
  Value* two = list(node, {2});
  Value* count = node.add(ops::div, {size_on(node, part, 3), two});
  Value* pairs = reshape(node, part,
                         {slice_on(node, node.add(ops::shape_of, {x}), 0, 0, 3), axis == 4 ? count : two,
                          axis == 4 ? two : count});
  Value* first = slice_on(node, pairs, axis, 0, 1);
  Value* second = slice_on(node, pairs, axis, 1, 2);
  Value* cosines = insert_axes(node, rotation_table(node, 1), {axis});
  Value* sines = insert_axes(node, rotation_table(node, 2), {axis});
  Value* real =
      node.add(ops::sub, {node.add(ops::mul, {first, cosines}), node.add(ops::mul, {second, sines})});
  Value* imaginary =
      node.add(ops::add, {node.add(ops::mul, {first, sines}), node.add(ops::mul, {second, cosines})});
  Value* result = reshape_like(node, join_on(node, {real, imaginary}, axis), part);
  if (rotated > 0) result = join_on(node, {result, slice_on(node, x, 3, rotated, to_the_end)}, 3);
  return as_first_input(node, result);
}

}  // namespace graphmill::onnx
