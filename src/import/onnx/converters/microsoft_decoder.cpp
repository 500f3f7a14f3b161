// The ops of com.microsoft in exported language models: grouped attention and the rotary embedding.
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

// How many elements of a head the tables [positions, pairs] turn.
int64_t rotated_by(const Value* table) {
  require_rank(table->type(), 2, "cos_cache");
  if (!table->type().shape || !table->type().dim(1).is_constant())
    fail(ErrorKind::unsupported, "the width of cos_cache must be known before the model runs");
  const int64_t pairs = table->type().dim(1).value();
  if (pairs < 1 || pairs > largest_symbol_value)
    fail(ErrorKind::bad_model, "cos_cache has {} columns", pairs);
  return 2 * pairs;
}

// The cosines are input `tables`, and the sines the next. Positions are [batch or 1, length].
Value* rotate_at(NodeContext& node, Value* x, Value* positions, int tables, bool is_interleaved) {
  Value* cosines = node.add(ops::gather, {node.input(tables), positions});
  Value* sines = node.add(ops::gather, {node.input(tables + 1), positions});
  return rotate(node, x, cosines, sines, rotated_by(node.input(tables)), is_interleaved);
}

Value* rotary(NodeContext& node) {
  if (node.flag("is_packed_batching")) fail(ErrorKind::unsupported, "is_packed_batching is not supported");
  if (node.real("scale", 1) != 1) fail(ErrorKind::unsupported, "a scale other than 1 is not supported");
  Value* x = node.input(0);
  const bool is_joined = rank_of(x) == 3;
  const int64_t rotated = rotated_by(node.input(2));
  const int64_t stated = node.integer("rotary_embedding_dim", 0);
  if (stated != 0 && stated != rotated)
    fail(ErrorKind::unsupported, "cos_cache must be half as wide as rotary_embedding_dim");
  if (is_joined) {
    x = split_heads(node, x,
                    stated != 0
                        ? list(node, {read_count(node, "num_heads")})
                        : with_scalar(node, ops::div, size_on(node, x, 2), static_cast<double>(rotated)));
  }
  node.ignore("num_heads");
  require_rank(x->type(), 4, "the input");
  Value* positions = node.input(1);
  if (rank_of(positions) < 2) positions = positions_from(node, reshape_to(node, positions, {}), x);
  x = rotate_at(node, x, positions, 2, node.flag("interleaved"));
  return is_joined ? join_heads(node, x) : x;
}

// Each sequence of the batch fills its cache up to a length of its own. The heads of queries that share keys
// are taken as one head with more rows, so that the keys and values need no copy for each.
class GroupedAttention {
 public:
  explicit GroupedAttention(NodeContext& node)
      : node_(node),
        heads_(read_count(node, "num_heads")),
        key_heads_(read_count(node, "kv_num_heads")),
        window_(node.integer("local_window_size", -1)) {
    if (heads_ % key_heads_ != 0) fail(ErrorKind::bad_model, "num_heads is no multiple of kv_num_heads");
    if (node.integer("qk_output", 0) != 0) fail(ErrorKind::unsupported, "qk_output is not supported");
    read_operands();
    total_ = reshape_to(node, cast(node, node.input(6), ElementType::int64), {1});
    // A first prompt starts at 0, and may be padded on the right. Later tokens end at seqlens_k.
    Value* length = size_on(node, queries_, 2);
    Value* last = reshape(node, cast(node, node.input(5), ElementType::int64), {size_on(node, queries_, 0)});
    Value* starts = node.add(ops::sub, {with_scalar(node, ops::add, last, 1), length});
    starts = node.add(ops::where, {node.add(ops::equal, {length, total_}), scalar(node, 0, starts), starts});
    positions_ = positions_from(node, starts, queries_);
    last_ = insert_axes(node, last, {1});

    const bool is_interleaved = node.flag("rotary_interleaved");
    for (const int unused : {7, 8, 9}) node.ignore_input(unused);
    if (!node.flag("do_rotary")) return;
    Value* positions = node.optional_input(9) != nullptr ? node.input(9) : positions_;
    queries_ = rotate_at(node, queries_, positions, 7, is_interleaved);
    keys_ = rotate_at(node, keys_, positions, 7, is_interleaved);
  }

  Value* result() const {
    Value* keys = with_cache(keys_, 1);
    Value* values = with_cache(values_, 2);
    Value* scores =
        apply_cap(node_, scaled_scores(node_, grouped(queries_), keys, read_nonzero_scale(node_)));
    Value* added = bias(size_on(node_, keys, 2));
    Value* shares = weights(node_.add(ops::add, {scores, added}));
    if (node_.optional_input(10) != nullptr || window_ > 0)
      shares = zero_rows_without_keys(node_, shares, added);
    Value* mixed = node_.add(ops::mat_mul, {shares, values});
    return join_heads(node_, reshape_like(node_, mixed, queries_));
  }

 private:
  void read_operands() {
    if (node_.optional_input(1) != nullptr) {
      queries_ = split_heads(node_, node_.input(0), list(node_, {heads_}));
      keys_ = split_heads(node_, node_.input(1), list(node_, {key_heads_}));
      values_ = split_heads(node_, node_.input(2), list(node_, {key_heads_}));
      return;
    }
    Value* all = split_heads(node_, node_.input(0), list(node_, {heads_ + 2 * key_heads_}));
    queries_ = slice_on(node_, all, 1, 0, heads_);
    keys_ = slice_on(node_, all, 1, heads_, heads_ + key_heads_);
    values_ = slice_on(node_, all, 1, heads_ + key_heads_, to_the_end);
  }

  // Pads the axis with zeros.
  Value* lengthened(Value* x, int64_t axis, Value* length) const {
    Value* lack = node_.add(ops::sub, {length, size_on(node_, x, axis)});
    return node_.add(
        ops::pad, {x, join_on(node_, {list(node_, {0}), lack}, 0), scalar(node_, 0, x), list(node_, {axis})});
  }

  // The filled part of the cache of keys (1) or values (2), with the new ones. The whole is the output of
  // that number.
  Value* with_cache(Value* x, int index) const {
    Value* past = node_.optional_input(2 + index);
    if (past == nullptr) past = slice_on(node_, x, 2, 0, 0);
    require_rank(past->type(), 4, "each cache");
    Value* room = lengthened(past, 2, node_.add(ops::max, {total_, size_on(node_, past, 2)}));
    Value* shape =
        join_on(node_, {slice_on(node_, node_.add(ops::shape_of, {x}), 0, 0, 3), list(node_, {1})}, 0);
    const auto coordinate = [&](Value* numbers, const Shape& missing) {
      return node_.add(ops::expand, {insert_axes(node_, numbers, missing), shape});
    };
    Value* places = join_on(
        node_,
        {coordinate(range_below(node_, size_on(node_, x, 0)), {1, 2, 3}),
         coordinate(range_below(node_, size_on(node_, x, 1)), {1, 2}), coordinate(positions_, {1, 3})},
        3);
    Value* present = node_.add(ops::scatter_nd, {room, places, x});
    node_.set_output(index, present);
    return zero_beyond(node_, present, with_scalar(node_, ops::add, last_, 1));
  }

  // From what broadcasts to [batch, heads, length, any], to [batch, key heads, group * length, any].
  Value* grouped(Value* x) const {
    Value* length = size_on(node_, queries_, 2);
    Value* batch = size_on(node_, queries_, 0);
    x = node_.add(ops::expand,
                  {x, join_on(node_, {batch, list(node_, {heads_}), length, list(node_, {1})}, 0)});
    Value* rows = node_.add(ops::mul, {length, list(node_, {heads_ / key_heads_})});
    return reshape(node_, x, {batch, list(node_, {key_heads_}), rows, size_on(node_, x, 3)});
  }

  Value* bias(Value* key_count) const {
    // The padding after a prompt is no key, even for its own queries.
    Value* is_seen = keys_in_reach(node_, node_.add(ops::min, {positions_, last_}), key_count, {.after = 0});
    if (window_ > 0) {
      Value* is_near = keys_in_reach(node_, positions_, key_count, {.before = window_ - 1});
      is_seen = node_.add(ops::logical_and, {is_seen, is_near});
    }
    Value* causal = bias_unless(node_, is_seen, masked, queries_);
    if (Value* listed = node_.optional_input(10))
      return grouped(node_.add(ops::add, {causal, lengthened(listed, 3, key_count)}));
    return node_.add(ops::tile, {causal, list(node_, {1, 1, heads_ / key_heads_, 1})});
  }

  // A sink is one more score for each row, whose weight goes to no value.
  Value* weights(Value* scores) const {
    Value* sinks = node_.optional_input(11);
    if (node_.integer("smooth_softmax", 0) == 1 && sinks == nullptr) sinks = scalar(node_, 0, scores);
    if (sinks == nullptr) return node_.add(ops::softmax, {scores});
    Value* all = join_on(node_, {grouped(reshape_to(node_, sinks, {1, -1, 1, 1})), scores}, 3);
    return slice_on(node_, node_.add(ops::softmax, {all}), 3, 1, to_the_end);
  }

  NodeContext& node_;
  int64_t heads_;
  int64_t key_heads_;
  int64_t window_;
  // Of the new tokens, by heads.
  Value* queries_ = nullptr;
  Value* keys_ = nullptr;
  Value* values_ = nullptr;
  // The longest sequence's length with the new tokens, and [batch, length]: where those go in the cache.
  Value* total_ = nullptr;
  Value* positions_ = nullptr;
  // [batch, 1]: the position of each sequence's last token.
  Value* last_ = nullptr;
};

}  // namespace

ConverterTable microsoft_decoder_converters() {
  return {{"com.microsoft.GroupQueryAttention",
           [](NodeContext& node) { return GroupedAttention(node).result(); }},
          {"com.microsoft.RotaryEmbedding", rotary}};
}

}  // namespace graphmill::onnx
