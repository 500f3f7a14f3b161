#include <algorithm>

#include "ops/linalg/matmul.h"
#include "ops/shape/movement.h"
#include "ops/shape/reordering.h"
#include "passes/common/matching.h"
#include "passes/common/permutations.h"
#include "passes/pass.h"

namespace graphmill {
namespace {

std::optional<Shape> permutation_before(const Value& value) {
  const Node* transpose = bypassable_producer(value, ops::transpose);
  return transpose != nullptr ? permutation_of(*transpose) : std::nullopt;
}

Shape non_unit_axes(const TensorType& type) {
  Shape axes;
  for (int axis = 0; axis < type.rank(); ++axis) {
    if (type.dim(axis) != 1) axes.push_back(axis);
  }
  return axes;
}

void replace_by_view(Node& node, Value& source, Rewriter& rewriter) {
  rewriter.replace(
      node, rewriter.add(ops::trans_shape, {&source}, TargetShapeAttributes{*node.output().type().shape}));
}

bool join(Node& outer, Shape permutation, Rewriter& rewriter) {
  const std::optional<Shape> inner = permutation_before(outer.input(0));
  if (!inner) return false;
  for (int64_t& axis : permutation) axis = (*inner)[axis];
  Value& source = outer.input(0).producer().input(0);
  rewriter.replace(outer, rewriter.add(ops::transpose, {&source}, TransposeAttributes{permutation}));
  return true;
}

// Transposes also join across a reshape that only adds and drops axes of size 1, as around a 1-D convolution
// that is written as a 2-D one.
bool join_across_reshape(Node& outer, const Shape& permutation, Rewriter& rewriter) {
  const Node* reshape = bypassable_producer(outer.input(0), ops::trans_shape);
  const std::optional<Shape> inner =
      reshape != nullptr ? permutation_before(reshape->input(0)) : std::nullopt;
  if (!inner || !reshape->input(0).type().shape) return false;
  const TensorType& before = reshape->input(0).type();
  const TensorType& after = reshape->output().type();
  const Shape axes_before = non_unit_axes(before);
  const Shape axes_after = non_unit_axes(after);
  const auto same_size = [&](int64_t first, int64_t second) {
    return before.dim(first) == after.dim(second);
  };
  if (!std::ranges::equal(axes_before, axes_after, same_size)) return false;

  Shape source_axes(after.rank(), -1);
  for (size_t index = 0; index < axes_after.size(); ++index)
    source_axes[axes_after[index]] = (*inner)[axes_before[index]];
  // The source's axes of size 1 stay where they are, and the others fill the places between.
  Value& source = reshape->input(0).producer().input(0);
  const Shape places = non_unit_axes(source.type());
  Shape joined = identity_permutation(before.rank());
  size_t filled = 0;
  for (const int64_t axis : permutation) {
    if (source_axes[axis] >= 0) joined[places[filled++]] = source_axes[axis];
  }
  replace_by_view(outer, rewriter.add(ops::transpose, {&source}, TransposeAttributes{joined}), rewriter);
  return true;
}

bool simplify_transpose(Node& node, Rewriter& rewriter) {
  const std::optional<Shape> permutation = permutation_of(node);
  if (!permutation) return false;
  Value& source = node.input(0);
  if (std::ranges::is_sorted(*permutation)) {
    rewriter.replace(node, source);
    return true;
  }
  if (join(node, *permutation, rewriter)) return true;
  if (!source.type().is_static()) return false;
  if (!moves_only_unit_axes(*permutation, *source.type().shape))
    return join_across_reshape(node, *permutation, rewriter);
  replace_by_view(node, source, rewriter);
  return true;
}

bool swaps_last_two_axes(const Shape& permutation) {
  if (permutation.size() < 2) return false;
  Shape swap = identity_permutation(std::ssize(permutation));
  std::swap(swap.end()[-2], swap.back());
  return permutation == swap;
}

bool fold_into_matmul(Node& mat_mul, Rewriter& rewriter) {
  MatMulAttributes attributes = mat_mul.attributes<MatMulAttributes>();
  std::vector<Value*> inputs = mat_mul.inputs();
  for (const int index : {0, 1}) {
    const std::optional<Shape> permutation = permutation_before(*inputs[index]);
    if (!permutation || !swaps_last_two_axes(*permutation)) continue;
    inputs[index] = &inputs[index]->producer().input(0);
    bool& flag = index == 0 ? attributes.transpose_left : attributes.transpose_right;
    flag = !flag;
  }
  if (inputs == mat_mul.inputs()) return false;
  rewriter.replace(mat_mul, rewriter.add(ops::mat_mul, std::move(inputs), attributes));
  return true;
}

bool fix_permutation(Node& permute, Rewriter& rewriter) {
  const std::optional<Shape> permutation = permute.input(1).type().constant_contents();
  if (!permutation || permutation->empty()) return false;
  rewriter.replace(permute,
                   rewriter.add(ops::transpose, {&permute.input(0)}, TransposeAttributes{*permutation}));
  return true;
}

bool remove_transpose(Node& node, Rewriter& rewriter) {
  if (node.is(ops::permute)) return fix_permutation(node, rewriter);
  if (node.is(ops::transpose)) return simplify_transpose(node, rewriter);
  return node.is(ops::mat_mul) && fold_into_matmul(node, rewriter);
}

}  // namespace

const Pass passes::remove_transposes = {.name = "remove-transposes", .rewrite = remove_transpose};

}  // namespace graphmill
