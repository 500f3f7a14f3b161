// The ops of com.microsoft in exported language models: grouped attention and the rotary embedding.
#include "import/onnx/attention_pieces.h"
#include "import/onnx/converters.h"
#include "ops/common/type_rules.h"
#include "ops/indexing/indexing.h"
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
Term rotate_at(NodeContext& node, Term x, Term positions, int tables, bool is_interleaved) {
  const Term cosines = node.input(tables).gather(positions);
  const Term sines = node.input(tables + 1).gather(positions);
  return rotate(node, x, cosines, sines, rotated_by(node.input(tables)), is_interleaved);
}

Term rotary(NodeContext& node) {
  if (node.flag("is_packed_batching")) fail(ErrorKind::unsupported, "is_packed_batching is not supported");
  if (node.real("scale", 1) != 1) fail(ErrorKind::unsupported, "a scale other than 1 is not supported");
  Term x = node.input(0);
  const bool is_joined = x.rank() == 3;
  const int64_t rotated = rotated_by(node.input(2));
  const int64_t stated = node.integer("rotary_embedding_dim", 0);
  if (stated != 0 && stated != rotated)
    fail(ErrorKind::unsupported, "cos_cache must be half as wide as rotary_embedding_dim");
  if (is_joined) {
    x = split_heads(x, stated != 0 ? node.vector({read_count(node, "num_heads")}) : x.size(2) / rotated);
  }
  node.ignore("num_heads");
  require_rank(x->type(), 4, "the input");
  Term positions = node.input(1);
  if (positions.rank() < 2) positions = positions_from(positions.reshape({}), x);
  x = rotate_at(node, x, positions, 2, node.flag("interleaved"));
  return is_joined ? join_heads(x) : x;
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
    total_ = node.input(6).cast(ElementType::int64).reshape({1});
    // A first prompt starts at 0, and may be padded on the right. Later tokens end at seqlens_k.
    const Term length = queries_.size(2);
    const Term last = node.input(5).cast(ElementType::int64).reshape({queries_.size(0)});
    Term starts = last + 1 - length;
    starts = where(equal(length, total_), 0, starts);
    positions_ = positions_from(starts, queries_);
    last_ = last.unsqueeze({1});

    const bool is_interleaved = node.flag("rotary_interleaved");
    for (const int unused : {7, 8, 9}) node.ignore_input(unused);
    if (!node.flag("do_rotary")) return;
    const Term positions = node.optional_input(9) != nullptr ? node.input(9) : positions_;
    queries_ = rotate_at(node, queries_, positions, 7, is_interleaved);
    keys_ = rotate_at(node, keys_, positions, 7, is_interleaved);
  }

  Term result() const {
    const Term keys = with_cache(keys_, 1);
    const Term values = with_cache(values_, 2);
    const Term scores = apply_cap(node_, scaled_scores(grouped(queries_), keys, read_nonzero_scale(node_)));
    const Term added = bias(keys.size(2));
    Term shares = weights(scores + added);
    if (node_.optional_input(10) != nullptr || window_ > 0) shares = zero_rows_without_keys(shares, added);
    const Term mixed = matmul(shares, values);
    return join_heads(mixed.reshape({queries_.shape()}));
  }

 private:
  void read_operands() {
    if (node_.optional_input(1) != nullptr) {
      queries_ = split_heads(node_.input(0), node_.vector({heads_}));
      keys_ = split_heads(node_.input(1), node_.vector({key_heads_}));
      values_ = split_heads(node_.input(2), node_.vector({key_heads_}));
      return;
    }
    const Term all = split_heads(node_.input(0), node_.vector({heads_ + 2 * key_heads_}));
    queries_ = all.slice_on(1, 0, heads_);
    keys_ = all.slice_on(1, heads_, heads_ + key_heads_);
    values_ = all.slice_on(1, heads_ + key_heads_, to_the_end);
  }

  // Pads the axis with zeros.
  Term lengthened(Term x, int64_t axis, Term length) const {
    const Term lack = length - x.size(axis);
    return node_.add(ops::pad, {x, concat({node_.vector({0}), lack}), x.scalar(0), node_.vector({axis})});
  }

  // The filled part of the cache of keys (1) or values (2), with the new ones. The whole is the output of
  // that number.
  Term with_cache(Term x, int index) const {
    Term past = node_.optional_input(2 + index);
    if (past == nullptr) past = x.slice_on(2, 0, 0);
    require_rank(past->type(), 4, "each cache");
    const Term length = max(total_, past.size(2));
    Term room = lengthened(past, 2, length);
    // A total that is fed would leave the scores' shape unknown, and so keep them from being fused.
    const bool is_total_known = room->type().is_static() || !past->type().is_static();
    if (!is_total_known) room = lengthened(past, 2, past.size(2) + x.size(2));
    const Term shape = concat({x.shape().slice_on(0, 0, 3), node_.vector({1})});
    const auto coordinate = [&](Term numbers, const Shape& missing) {
      return numbers.unsqueeze(missing).expand(shape);
    };
    const Term places = concat({coordinate(indices_below(x.size(0)), {1, 2, 3}),
                                coordinate(indices_below(x.size(1)), {1, 2}), coordinate(positions_, {1, 3})},
                               3);
    const Term present = node_.add(ops::scatter_nd, {room, places, x});
    node_.set_output(index, is_total_known ? present : lengthened(present, 2, length));
    return zero_beyond(present, last_ + 1);
  }

  // From what broadcasts to [batch, heads, length, any], to [batch, key heads, group * length, any].
  Term grouped(Term x) const {
    const Term length = queries_.size(2);
    const Term batch = queries_.size(0);
    x = x.expand(concat({batch, node_.vector({heads_}), length, node_.vector({1})}));
    const Term rows = length * node_.vector({heads_ / key_heads_});
    return x.reshape({batch, key_heads_, rows, x.size(3)});
  }

  Term bias(Term key_count) const {
    const Term listed = node_.optional_input(10);
    const Term positions = listed != nullptr
                               ? positions_
                               : node_.add(ops::tile, {positions_, node_.vector({1, heads_ / key_heads_})});
    // The padding after a prompt is no key, even for its own queries.
    Term is_seen = keys_in_reach(node_, min(positions, last_), key_count, {.after = 0});
    if (window_ > 0) {
      const Term is_near = keys_in_reach(node_, positions, key_count, {.before = window_ - 1});
      is_seen = is_seen & is_near;
    }
    const Term causal = bias_unless(is_seen, masked, queries_);
    return listed != nullptr ? grouped(causal + lengthened(listed, 3, key_count)) : causal;
  }

  // A sink is one more score for each row, whose weight goes to no value.
  Term weights(Term scores) const {
    Term sinks = node_.optional_input(11);
    if (node_.integer("smooth_softmax", 0) == 1 && sinks == nullptr) sinks = scores.scalar(0);
    if (sinks == nullptr) return node_.add(ops::softmax, {scores});
    const Term all = concat({grouped(sinks.reshape({1, -1, 1, 1})), scores}, 3);
    return node_.add(ops::softmax, {all}).slice_on(3, 1, to_the_end);
  }

  NodeContext& node_;
  int64_t heads_;
  int64_t key_heads_;
  int64_t window_;
  // Of the new tokens, by heads.
  Term queries_;
  Term keys_;
  Term values_;
  // The longest sequence's length with the new tokens, and [batch, length]: where those go in the cache.
  Term total_;
  Term positions_;
  // [batch, 1]: the position of each sequence's last token.
  Term last_;
};

}  // namespace

ConverterTable microsoft_decoder_converters() {
  return {{"com.microsoft.GroupQueryAttention",
           [](NodeContext& node) { return GroupedAttention(node).result(); }},
          {"com.microsoft.RotaryEmbedding", rotary}};
}

}  // namespace graphmill::onnx
