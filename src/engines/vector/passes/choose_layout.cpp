// One sweep in graph order. A node that moves to channels-last becomes Transpose(node(Transpose(inputs))).
// Its consumers see the outer Transpose and may read from before it, so transposes drift to the edges of a
// network. Later passes fold those of constants, and merge those that repeat.
#include <algorithm>

#include "engines/vector/passes/passes.h"
#include "ops/common/type_rules.h"
#include "ops/compose/rewrite_composer.h"
#include "ops/image/resize.h"
#include "ops/nn/convolution.h"
#include "ops/nn/normalisation.h"
#include "ops/nn/patches.h"
#include "ops/quantised/integer_matmul.h"
#include "ops/reduction/reduction.h"
#include "ops/shape/movement.h"
#include "passes/common/matching.h"
#include "passes/common/permutations.h"

namespace graphmill {
namespace {

Shape to_channels_last(int rank) {
  Shape permutation = identity_permutation(rank);
  std::rotate(permutation.begin() + 1, permutation.begin() + 2, permutation.end());
  return permutation;
}

// Entry i is also where axis i of a channels-first tensor lies in the channels-last one.
Shape to_channels_first(int rank) {
  Shape permutation = identity_permutation(rank);
  std::rotate(permutation.begin() + 1, permutation.end() - 1, permutation.end());
  return permutation;
}

int64_t moved_axis(int64_t axis, int rank) {
  return to_channels_first(rank)[normalise_axis(axis, rank)];
}

Shape moved_axes(Shape axes, int rank) {
  for (int64_t& axis : axes) axis = moved_axis(axis, rank);
  return axes;
}

// The channels-last value that `value` is transposed from, if any.
Value* channels_last_source(const Value& value, int rank) {
  const Node* transpose = bypassable_producer(value, ops::transpose);
  if (transpose == nullptr) return nullptr;
  return permutation_of(*transpose) == to_channels_first(rank) ? &transpose->input(0) : nullptr;
}

// How a node runs channels-last.
struct Move {
  int rank;
  Attributes attributes;
  // This many inputs, from the first on, change their layout.
  int tensors = 1;
  // The input that lists axes, and its new elements.
  std::optional<int> axes_input;
  Shape axes;
  // Takes the outputs back to channels-first.
  Shape restore;
  // Whether the node itself gains from the move. Others only carry the layout along.
  bool is_wanted = false;
};

template <typename Fields>
bool move_window(const Node& node, Move& move, Window& (*window_of)(Fields&)) {
  Fields attributes = node.attributes<Fields>();
  if (window_of(attributes).channels_last) return false;
  window_of(attributes).channels_last = true;
  move.attributes = std::move(attributes);
  const ElementType element = node.input(0).type().element;
  return element == ElementType::float32 || is_byte(element);
}

template <typename Fields>
bool move_axis(const Node& node, Move& move) {
  Fields attributes = node.attributes<Fields>();
  attributes.axis = moved_axis(attributes.axis, move.rank);
  move.attributes = attributes;
  return true;
}

// For an op whose input `index` lists the axes that its other lists refer to, by default the first `count`.
bool move_listed_axes(const Node& node, Move& move, int index, int64_t count) {
  const std::optional<Shape> axes =
      node.has_input(index) ? node.input(index).type().constant_contents() : identity_permutation(count);
  if (!axes) return false;
  move.axes_input = index;
  move.axes = moved_axes(*axes, move.rank);
  return true;
}

bool move_slice(const Node& node, Move& move) {
  const std::optional<Shape> starts = node.input(1).type().constant_shape();
  return starts && element_count(*starts) <= move.rank &&
         move_listed_axes(node, move, 3, element_count(*starts));
}

bool move_resize(const Node& node, Move& move) {
  ResizeAttributes attributes = node.attributes<ResizeAttributes>();
  attributes.axes =
      moved_axes(attributes.axes.empty() ? identity_permutation(move.rank) : attributes.axes, move.rank);
  move.attributes = std::move(attributes);
  return true;
}

bool move_reduce(const Node& node, Move& move) {
  const std::optional<Shape> axes = reduced_axes_of(node);
  if (!axes || axes->empty()) return false;
  move.axes_input = 1;
  move.axes = moved_axes(*axes, move.rank);
  std::ranges::sort(move.axes);
  if (node.attributes<ReduceAttributes>().keep_dims) return true;
  Shape restore;
  for (const int64_t axis : move.restore) {
    const auto dropped_before = std::ranges::count_if(move.axes, [&](int64_t other) { return other < axis; });
    if (!std::ranges::binary_search(move.axes, axis)) restore.push_back(axis - dropped_before);
  }
  move.restore = restore;
  return true;
}

// A reshape that keeps batch and channels regroups only pixels, which it can do in either layout.
bool move_reshape(const Node& node, Move& move) {
  const TensorType& from = node.input(0).type();
  Dims shape = node.attributes<TargetShapeAttributes>().shape;
  if (shape.size() < 3 || shape[0] != from.dim(0) || shape[1] != from.dim(1)) return false;
  std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  move.restore = to_channels_first(static_cast<int>(shape.size()));
  move.attributes = TargetShapeAttributes{std::move(shape)};
  return true;
}

bool fill_in_move(const Node& node, Move& move) {
  if (node.is(ops::integer_conv) && !node.has_input(residual_input)) {
    move.is_wanted = true;
    return move_window<IntegerMatmulAttributes>(node, move,
                                                [](auto& fields) -> Window& { return fields.conv.window; });
  }
  if (node.is(ops::conv) || node.is(ops::conv_input_gradient) || node.is(ops::conv_transpose)) {
    move.is_wanted = node.input(1).type().constant_shape().has_value();
    if (node.is(ops::conv_transpose))
      return move_window<ConvTransposeAttributes>(node, move,
                                                  [](auto& fields) -> Window& { return fields.conv.window; });
    return move_window<ConvAttributes>(node, move, [](auto& fields) -> Window& { return fields.window; });
  }
  if (node.is(ops::max_pool) || node.is(ops::average_pool) || node.is(ops::max_pool_gradient) ||
      node.is(ops::average_pool_gradient)) {
    move.is_wanted = move.rank < 5;
    move.tensors = node.input_count();
    return move_window<PoolAttributes>(node, move, [](auto& fields) -> Window& { return fields.window; });
  }
  if (node.op().is_elementwise || node.is(ops::concat)) {
    move.tensors = node.input_count();
    const bool ranks_are_known = std::ranges::all_of(
        node.inputs(), [](const Value* input) { return input != nullptr && input->type().shape; });
    return ranks_are_known && (node.op().is_elementwise || move_axis<AxisAttributes>(node, move));
  }
  if (node.is(ops::batch_norm)) return move_axis<NormAttributes>(node, move);
  if (node.is(ops::softmax)) return move_axis<SoftmaxAttributes>(node, move);
  if (node.is(ops::split)) return move_axis<SplitAttributes>(node, move);
  if (node.is(ops::slice)) return move_slice(node, move);
  if (node.is(ops::pad)) return move_listed_axes(node, move, 3, move.rank);
  if (node.is(ops::trans_shape)) return move_reshape(node, move);
  if (node.is(ops::resize)) return move_resize(node, move);
  return node.is(ops::reduce) && move_reduce(node, move);
}

std::optional<Move> find_move(const Node& node) {
  if (!node.has_input(0) || node.output_count() == 0 || node.has_control_edges() || node.is_target)
    return std::nullopt;
  const bool changes_rank = node.is(ops::reduce) || node.is(ops::trans_shape);
  const TensorType& type = changes_rank ? node.input(0).type() : node.output().type();
  if (!type.shape || type.rank() < 3 || type.rank() > 5) return std::nullopt;
  Move move = {.rank = type.rank(), .attributes = node.fields(), .restore = to_channels_first(type.rank())};
  return fill_in_move(node, move) ? std::optional(std::move(move)) : std::nullopt;
}

// For each node id, whether the node could hand a channels-last tensor on to one that wants it.
std::vector<bool> find_nodes_before_windows(const std::vector<Node*>& nodes, int id_limit) {
  std::vector<bool> marked(id_limit);
  for (size_t index = nodes.size(); index-- > 0;) {
    const Node& node = *nodes[index];
    const std::optional<Move> move = find_move(node);
    if (!move || (!move->is_wanted && !marked[node.id()])) continue;
    for (int input = 0; input < move->tensors; ++input) marked[node.input(input).producer().id()] = true;
  }
  return marked;
}

// Whether a change of layout copies the value's elements at run time.
bool is_costly_to_move(const Value& value, int rank) {
  if (value.constant() != nullptr || !value.type().shape) return false;
  Dims shape = *value.type().shape;
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return !moves_only_unit_axes(to_channels_last(rank), shape);
}

// Carrying pays if an input arrives channels-last, unless that one is free to move and another is not.
// Only transposes with an id from `first_transpose` on count.
bool pays_to_carry(const Node& node, const Move& move, int first_transpose) {
  bool arrives = false;
  bool saves = false;
  bool costs = false;
  for (int index = 0; index < move.tensors; ++index) {
    const Value& input = node.input(index);
    const bool is_carried =
        input.producer().id() >= first_transpose && channels_last_source(input, move.rank) != nullptr;
    arrives = arrives || is_carried;
    if (is_costly_to_move(input, move.rank)) (is_carried ? saves : costs) = true;
  }
  return arrives && (saves || !costs);
}

Value& in_channels_last(Value& value, int rank, Rewriter& rewriter) {
  if (Value* source = channels_last_source(value, rank)) return *source;
  compose::RewriteComposer composer(rewriter);
  compose::Term widened = composer.term(&value);
  if (value.type().shape && value.type().rank() < rank) {
    if (product(*value.type().shape) == 1) return value;
    widened = widened.unsqueeze(identity_permutation(rank - value.type().rank()));
  }
  return *widened.transpose(to_channels_last(rank));
}

void apply(Node& node, const Move& move, Rewriter& rewriter) {
  std::vector<Value*> inputs = node.inputs();
  for (int index = 0; index < move.tensors; ++index)
    inputs[index] = &in_channels_last(*inputs[index], move.rank, rewriter);
  if (move.axes_input) {
    inputs.resize(std::max<size_t>(inputs.size(), *move.axes_input + 1));
    inputs[*move.axes_input] = compose::RewriteComposer(rewriter).vector(move.axes);
  }
  const Node& moved = rewriter.add(node.op(), std::move(inputs), move.attributes).producer();
  std::vector<Value*> outputs;
  for (int index = 0; index < moved.output_count(); ++index) {
    Value& output = moved.output(index);
    const bool is_in_order = std::ranges::is_sorted(move.restore);
    outputs.push_back(
        is_in_order ? &output : &rewriter.add(ops::transpose, {&output}, TransposeAttributes{move.restore}));
  }
  rewriter.replace(node, outputs);
  rewriter.finish_rewrite();
}

int move_to_channels_last(Rewriter& rewriter) {
  const std::vector<Node*> nodes = rewriter.own_nodes();
  const int first_new_id = rewriter.graph().id_limit();
  const std::vector<bool> before_window = find_nodes_before_windows(nodes, first_new_id);
  int changes = 0;
  for (Node* node : nodes) {
    const std::optional<Move> move = node->is_erased() ? std::nullopt : find_move(*node);
    if (!move) continue;
    // The model's own transposes are carried only towards a convolution or a pool, where they will cancel.
    if (!move->is_wanted && !pays_to_carry(*node, *move, before_window[node->id()] ? 0 : first_new_id))
      continue;
    apply(*node, *move, rewriter);
    ++changes;
  }
  return changes;
}

}  // namespace

const Pass passes::choose_layout = {.name = "choose-layout", .run = move_to_channels_last};

}  // namespace graphmill
