#include "passes/data_parallel/unfolded.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "ir/op_rules.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/reduction/reduction.h"
#include "ops/shape/movement.h"
#include "ops/shape/shape.h"
#include "passes/data_parallel/counters.h"

namespace graphmill {
namespace {

using parallel::is_one_number;
using Nodes = std::unordered_set<const Node*>;

void infer_unfolded(TypeContext& context) {
  context.add_output(context.input(0));
}

void infer_unfolded_shape(TypeContext& context) {
  ops::shape_of.infer(context);
  std::optional<Dims>& sizes = context.outputs.front().contents;
  const auto has_symbol = [](const Dim& size) { return size.is_known() && !size.is_constant(); };
  if (sizes && std::ranges::none_of(*sizes, has_symbol)) sizes.reset();
}

Nodes foldable_among(const std::vector<Node*>& nodes) {
  Nodes foldable;
  const auto is_foldable = [&](const Value* value) {
    return value == nullptr || foldable.contains(&value->producer());
  };
  for (const Node* node : nodes) {
    if (node->output_count() == 0 || node->is(ops::input) || node->op().has_effects) continue;
    if (node->output().type().constant_contents() || std::ranges::all_of(node->inputs(), is_foldable))
      foldable.insert(node);
  }
  return foldable;
}

// Shapes may depend on these, so they must fold.
Nodes leading_to_integers(const std::vector<Node*>& nodes, const Nodes& foldable) {
  Nodes leading;
  for (const Node* node : std::views::reverse(nodes)) {
    if (!foldable.contains(node)) continue;
    const auto leads = [&](const Use& use) { return leading.contains(use.node); };
    if (is_integer(node->output().type().element) || std::ranges::any_of(node->output().uses(), leads))
      leading.insert(node);
  }
  return leading;
}

// Copies the arithmetic on sizes that gives a value, since the original also serves as shapes.
class SizeCopier {
 public:
  explicit SizeCopier(Rewriter& rewriter) : rewriter_(rewriter) {}

  Value* copy_of(Value* value, int depth = 0) {
    constexpr int longest_formula = 32;
    if (value == nullptr || !is_integer(value->type().element) || depth == longest_formula) return value;
    if (const auto found = copies_.find(value); found != copies_.end()) return found->second;
    const Node& node = value->producer();
    if (node.is(ops::shape_of)) return copies_[value] = &rewriter_.add(ops::unfolded_shape, node.inputs());
    if (node.output_count() != 1 || node.op().has_effects) return value;
    std::vector<Value*> inputs = node.inputs();
    for (Value*& input : inputs) input = copy_of(input, depth + 1);
    return copies_[value] =
               inputs == node.inputs() ? value : &rewriter_.add(node.op(), inputs, node.fields());
  }

 private:
  Rewriter& rewriter_;
  std::unordered_map<const Value*, Value*> copies_;
};

// TensorFlow turns a known shape into a constant, but unlike a number of the user's it is made of integers. A
// size is all of a shape or its first element. TensorFlow 1's losses add up ones instead.
bool is_size(const Value& divisor) {
  const Value& origin = parallel::origin_of(divisor);
  const Node& node = origin.producer();
  if (node.is(ops::reduce)) return true;
  if (!is_integer(origin.type().element)) return false;
  if (origin.constant() != nullptr) return true;
  return !node.op().is_elementwise && node.has_input(1) &&
         node.input(1).type().constant_contents() == Shape{0};
}

std::vector<int> inputs_to_mark(const Node& node) {
  if (node.is(ops::div) && is_one_number(node.input(1))) return {1};
  if (node.is(ops::mul) && is_one_number(node.output())) return {0, 1};
  if (node.op().movement == Movement::repeats && !node.input(0).type().has_rank(0)) return {0};
  return {};
}

int mark_all(Rewriter& rewriter) {
  const std::vector<Node*> nodes = rewriter.graph().ordered_nodes();
  const Nodes foldable = foldable_among(nodes);
  const Nodes must_fold = leading_to_integers(nodes, foldable);
  std::vector<std::tuple<Node*, int, Value*>> edits;
  SizeCopier sizes(rewriter);
  for (Node* node : nodes) {
    if (node->output_count() == 0 || !is_float(node->output().type().element) || must_fold.contains(node))
      continue;
    if (node->is(ops::cast) && is_one_number(node->output())) {
      if (Value* copy = sizes.copy_of(&node->input(0)); copy != &node->input(0))
        edits.emplace_back(node, 0, copy);
    }
    for (const int index : inputs_to_mark(*node)) {
      Value& input = node->input(index);
      if (!foldable.contains(&input.producer())) continue;
      const Op& mark = node->is(ops::div) && is_size(input) ? ops::unfolded_size : ops::unfolded;
      // A folded reshape would give the constant its own name, which tells the user less.
      Node& view = input.producer();
      if (view.is(ops::reshape) && !node->op().is_elementwise && !must_fold.contains(&view)) {
        edits.emplace_back(&view, 0, &rewriter.add(mark, {&view.input(0)}));
      } else {
        edits.emplace_back(node, index, &rewriter.add(mark, {&input}));
      }
    }
  }
  for (const auto& [node, index, value] : edits) rewriter.set_input(*node, index, *value);
  rewriter.finish_rewrite();
  return static_cast<int>(edits.size());
}

}  // namespace

constinit const Op ops::unfolded = {.name = "Unfolded",
                                    .summary = "x, shielded from folding.",
                                    .infer = infer_unfolded,
                                    .is_internal = true,
                                    .is_pass_through = true};
constinit const Op ops::unfolded_size = {
    .name = "UnfoldedSize",
    .summary = "An Unfolded for a divisor that the model took from a constant shape.",
    .infer = infer_unfolded,
    .is_internal = true,
    .is_pass_through = true};
constinit const Op ops::unfolded_shape = {
    .name = "UnfoldedShape",
    .summary = "The shape of x, whose elements are followed only if one has a symbol.",
    .infer = infer_unfolded_shape,
    .is_internal = true,
    .gives_shape = true,
    .axes = rules::opaque};

const Pass passes::keep_unfolded = {.name = "keep-unfolded", .run = mark_all};

}  // namespace graphmill
