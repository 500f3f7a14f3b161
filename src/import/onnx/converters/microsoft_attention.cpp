// The attention ops of com.microsoft that ONNX Runtime's transformer optimiser writes.
#include "import/onnx/attention_pieces.h"
#include "import/onnx/quantised.h"
#include "ops/common/type_rules.h"
#include "ops/elementwise/binary.h"
#include "ops/linalg/matmul.h"
#include "ops/nn/normalisation.h"
#include "ops/shape/movement.h"

namespace graphmill::onnx {
namespace {

// Queries, keys and values.
using Triple = std::array<Value*, 3>;

// Whether each key counts, from a vector of the ends of the sequences, which their starts may follow.
Value* keys_within(NodeContext& node, Value* bounds, Value* scores) {
  const Dim& batch = scores->type().dim(0);
  Value* positions = range_below(node, size_on(node, scores, 3));
  const auto is_before = [&](Value* limits) {
    return node.add(ops::less, {positions, insert_axes(node, limits, {1, 2, 3})});
  };
  if (bounds->type().dim(0) == batch) return is_before(bounds);
  if (bounds->type().dim(0) == batch * 3 + 2)
    fail(ErrorKind::unsupported, "a mask with the starts of packed sequences is not supported");
  Value* rows = reshape(node, bounds, {list(node, {-1}), size_on(node, scores, 0)});
  // The sum of no rows is 0, and the reshape fails for more than one.
  Value* starts = slice_on(node, rows, 0, 1, to_the_end);
  Value* count = with_scalar(node, ops::min, size_on(node, starts, 0), 1);
  starts = reshape(node, starts, {count, size_on(node, scores, 0)});
  starts = drop_axes(node, reduce(node, Reduction::sum, starts, list(node, {0})), {0});
  Value* has_started = node.add(ops::less_or_equal, {insert_axes(node, starts, {1, 2, 3}), positions});
  return node.add(ops::logical_and, {has_started, is_before(entry_on(node, rows, 0, 0))});
}

Value* padding_bias(NodeContext& node, Value* mask, Value* scores) {
  const float filter = node.real("mask_filter_value", -10000);
  if (mask == nullptr) return nullptr;
  const int rank = rank_of(mask);
  if (rank < 1 || rank > 3) fail(ErrorKind::unsupported, "a mask of rank {} is not supported", rank);
  if (rank == 1)
    return bias_unless(node, keys_within(node, cast(node, mask, ElementType::int64), scores), filter, scores);
  mask = insert_axes(node, mask, rank == 2 ? Shape{1, 2} : Shape{1});
  return bias_unless(node, node.add(ops::less, {scalar(node, 0, mask), mask}), filter, scores);
}

// As in ONNX Runtime, the last query sees all keys. Later keys get a finite bias in place of the padding's,
// which may be null, so that a padded query gives no NaN for the next layer to spread.
Value* hide_later_keys(NodeContext& node, Value* padding, Value* scores, Value* past) {
  Value* key_count = size_on(node, scores, 3);
  Value* from_end =
      node.add(ops::sub, {size_on(node, scores, 2), range_below(node, size_on(node, scores, 2))});
  Value* is_last = with_scalar(node, ops::equal, from_end, 1);
  Value* positions = node.add(ops::where, {is_last, key_count, positions_after(node, past, scores)});
  return node.add(ops::where, {keys_in_reach(node, positions, key_count, {.after = 0}),
                               padding != nullptr ? padding : scalar(node, 0, scores),
                               scalar(node, std::numeric_limits<float>::lowest(), scores)});
}

// The operands are by heads, and the keys begin with those of `past`. The last three may be null.
Value* attend(NodeContext& node, const Triple& operands, Value* past, Value* mask, Value* listed_bias) {
  const auto [queries, keys, values] = operands;
  Value* scores = scaled_scores(node, queries, keys, read_nonzero_scale(node));
  Value* bias = padding_bias(node, mask, scores);
  if (node.flag("unidirectional")) bias = hide_later_keys(node, bias, scores, past);
  Value* weights = node.add(ops::softmax, {sum_of(node, scores, sum_of(node, bias, listed_bias))});
  return join_heads(node, node.add(ops::mat_mul, {weights, values}));
}

// From one projection [batch, length, queries + keys + values]. A cache is keys and values stacked.
Value* self_attention(NodeContext& node, Value* projection, Value* mask, Value* cache, Value* listed_bias) {
  for (const std::string_view name : {"do_rotary", "past_present_share_buffer"}) {
    if (node.flag(name)) fail(ErrorKind::unsupported, "{} is not supported", name);
  }
  node.ignore("rotary_embedding_dim");
  const Shape sizes = node.integers("qkv_hidden_sizes");
  std::vector<Value*> inputs = {projection};
  if (!sizes.empty()) inputs.push_back(list(node, sizes));
  const Node& parts = node.add(ops::split, inputs, SplitAttributes{2, 3})->producer();
  Value* heads = list(node, {read_count(node, "num_heads")});
  Triple operands{};
  for (int index = 0; index < 3; ++index) {
    operands[index] = split_heads(node, &parts.output(index), heads);
    if (cache != nullptr && index > 0)
      operands[index] = join_on(node, {entry_on(node, cache, 0, index - 1), operands[index]}, 2);
  }
  if (node.needs_output(1)) {
    node.set_output(
        1, join_on(node, {insert_axes(node, operands[1], {0}), insert_axes(node, operands[2], {0})}, 0));
  }
  return attend(node, operands, cache != nullptr ? entry_on(node, cache, 0, 0) : nullptr, mask, listed_bias);
}

Value* projected_attention(NodeContext& node) {
  Value* product = node.add(ops::mat_mul, {node.input(0), node.input(1)});
  return self_attention(node, sum_of(node, product, node.optional_input(2)), node.optional_input(3),
                        node.optional_input(4), node.optional_input(5));
}

Value* quantised_attention(NodeContext& node) {
  Value* product =
      node.add(ops::mat_mul, {dequantise(node, node.input(0), node.input(3), node.optional_input(6)),
                              dequantise(node, node.input(1), node.input(4), node.optional_input(7))});
  Value* bias = node.input(2);
  return self_attention(node, sum_of(node, cast(node, product, element_of(bias)), bias),
                        node.optional_input(5), node.optional_input(8), nullptr);
}

// Each as [batch, length, width], or by heads. Packed ones are [batch, length, heads, 2 or 3, head size].
Triple unpacked_operands(NodeContext& node) {
  const auto member = [&](Value* packed, int64_t index) {
    return reshape(node, entry_on(node, packed, 3, index),
                   {size_on(node, packed, 0), size_on(node, packed, 1), size_over(node, packed, {2, 4})});
  };
  Value* queries = node.input(0);
  if (rank_of(queries) == 5) return {member(queries, 0), member(queries, 1), member(queries, 2)};
  Value* keys = node.input(1);
  if (rank_of(keys) == 5) return {queries, member(keys, 0), member(keys, 1)};
  return {queries, keys, node.input(2)};
}

Value* multi_head_attention(NodeContext& node) {
  Triple operands = unpacked_operands(node);
  Value* heads = list(node, {read_count(node, "num_heads")});
  Value* bias = node.optional_input(3);
  Value* start = list(node, {0});
  for (int index = 0; index < 3; ++index) {
    Value*& x = operands[index];
    // Keys and values by heads were projected in an earlier run, and have their bias.
    if (index == 0 || rank_of(x) != 4) {
      Value* end = node.add(ops::add, {start, size_on(node, x, -1)});
      if (bias != nullptr) x = node.add(ops::add, {x, node.add(ops::slice, {bias, start, end})});
      x = split_heads(node, x, heads);
      start = end;
    }
    if (index == 0) continue;
    if (Value* past = node.optional_input(5 + index)) x = join_on(node, {past, x}, 2);
    node.set_output(index, x);
  }
  return attend(node, operands, node.optional_input(6), node.optional_input(4), node.optional_input(5));
}

}  // namespace

ConverterTable microsoft_attention_converters() {
  return {{"com.microsoft.Attention", projected_attention},
          {"com.microsoft.MultiHeadAttention", multi_head_attention},
          {"com.microsoft.QAttention", quantised_attention}};
}

}  // namespace graphmill::onnx
