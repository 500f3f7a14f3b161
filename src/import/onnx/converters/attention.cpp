// Attention without a cache, spelt out as exporters do; fusing it is left to the passes.
#include "import/onnx/converters.h"
#include "ops/activation.h"
#include "ops/binary.h"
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
  Value* x = widen(node, node.input(index));
  if (rank_of(node.input(0)) == 4) {
    require_rank(x->type(), 4, "each of the keys and values");
    if (node.has(count_name)) require_equal(x->type().dim(1), node.integer(count_name), count_name);
    return x;
  }
  require_rank(x->type(), 3, "each of the queries, keys and values");
  const int64_t heads = node.integer(count_name);
  if (heads < 1) fail(ErrorKind::bad_model, "{} must be positive, but is {}", count_name, heads);
  Value* head_size = node.add(ops::div, {size_on(node, x, 2), list(node, {heads})});
  x = reshape(node, x, {size_on(node, x, 0), size_on(node, x, 1), list(node, {heads}), head_size});
  return transpose(node, x, {0, 2, 1, 3});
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
  return node.add(ops::triangle, {everywhere, scalar(node, 1, shape)});
}

Value* mask_or_cap(NodeContext& node, Value* scores) {
  Value* mask = node.optional_input(3);
  const bool is_causal = node.flag("is_causal");
  const float cap = node.real("softcap", 0);
  if (cap > 0) {
    // ONNX's definition caps after masking, which undoes the mask, and trained models expect the other order.
    if (mask != nullptr || is_causal) fail(ErrorKind::unsupported, "softcap with a mask is not supported");
    Value* limit = scalar(node, cap, scores);
    Value* ratio = node.add(ops::div, {scores, limit});
    return node.add(ops::mul, {node.add(ops::activate, {ratio}, Activation{ActivationKind::tanh}), limit});
  }
  if (mask != nullptr) scores = node.add(ops::add, {scores, listed_bias(node, mask, scores)});
  return is_causal ? node.add(ops::add, {scores, causal_bias(node, scores)}) : scores;
}

}  // namespace

Value* attention(NodeContext& node) {
  if (node.optional_input(4) != nullptr || node.optional_input(5) != nullptr) {
    fail(ErrorKind::unsupported, "a cache of keys and values is not supported");
  }
  // The first concerns an output that is refused where it is used. Softmax is in float32 or better.
  node.ignore("qk_matmul_output_mode");
  node.ignore("softmax_precision");
  require_float(node.input(0)->type(), "the queries");
  Value* queries = by_heads(node, 0, "q_num_heads");
  Value* keys = for_each_query_head(node, by_heads(node, 1, "kv_num_heads"), queries);
  Value* values = for_each_query_head(node, by_heads(node, 2, "kv_num_heads"), queries);

  Value* scores = node.add(ops::mat_mul, {queries, transpose(node, keys, {0, 1, 3, 2})});
  scores = mask_or_cap(node, node.add(ops::mul, {scores, read_scale(node, queries)}));
  Value* result = node.add(ops::mat_mul, {node.add(ops::softmax, {scores}), values});
  if (rank_of(node.input(0)) == 3) {
    result = reshape(node, transpose(node, result, {0, 2, 1, 3}),
                     {size_on(node, result, 0), size_on(node, result, 2), size_over(node, result, {1, 3})});
  }
  return cast(node, result, element_of(node.input(0)));
}

}  // namespace graphmill::onnx
