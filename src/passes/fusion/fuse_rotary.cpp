// Finds rotary embeddings that are spelt out. The pairs (a, b) of x are its halves or its neighbours, and
// `join` puts such members back together:
//
//   x * cosines + join(-b, a) * sines
//   join(a * cosines - b * sines, b * cosines + a * sines)
#include <algorithm>

#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/nn/rotary.h"
#include "ops/shape/movement.h"
#include "passes/common/element_map.h"
#include "passes/common/matching.h"
#include "passes/common/permutations.h"
#include "passes/pass.h"

namespace graphmill {
namespace {

Value& before_reshapes(Value& value) {
  const Node* reshape = bypassable_producer(value, ops::trans_shape);
  return reshape != nullptr ? before_reshapes(reshape->input(0)) : value;
}

Value& reshaped_to(const Dims& shape, Value& value, Rewriter& rewriter) {
  return value.type().shape == shape ? value
                                     : rewriter.add(ops::trans_shape, {&value}, TargetShapeAttributes{shape});
}

// The first or the second members of all pairs, in any shape.
struct Members {
  // Without its reshapes.
  Value* whole;
  // Of the members' elements within the whole's.
  ElementMap map;
};

// An element map knows no steps.
std::optional<Members> every_other(const Node& slice) {
  if (!slice.is(ops::slice) || !slice.has_input(3) || !slice.has_input(4)) return std::nullopt;
  const auto listed = [&](int index) {
    return slice.input(index).type().constant_contents().value_or(Shape());
  };
  const TensorType& type = slice.input(0).type();
  if (type.dim(-1) != 2 * slice.output().type().dim(-1)) return std::nullopt;
  const Shape axes = listed(3);
  const Shape starts = listed(1);
  const Shape steps = listed(4);
  const int64_t last =
      std::ranges::find_if(axes, [&](int64_t axis) { return axis == -1 || axis == type.rank() - 1; }) -
      axes.begin();
  if (last >= std::ssize(axes) || last >= std::ssize(starts) || last >= std::ssize(steps))
    return std::nullopt;
  // The other axes keep their sizes, since half of all elements are left.
  if (steps[last] != 2 || (starts[last] != 0 && starts[last] != 1) || std::ranges::min(steps) < 1)
    return std::nullopt;
  ElementMap map = {.axes = {{{.size = product(*slice.output().type().shape), .stride = 2}}},
                    .offset = starts[last]};
  return Members{.whole = &before_reshapes(slice.input(0)), .map = std::move(map)};
}

std::optional<Members> match_members(Value& value) {
  const Value& picked = before_reshapes(value);
  const Node& picker = picked.producer();
  if (!is_mover(picker) || picker.has_control_edges()) return std::nullopt;
  const TensorType& whole = picker.input(0).type();
  if (!whole.is_static() || !picked.type().is_static() || picked.type().rank() == 0 ||
      product(*whole.shape) != 2 * product(*picked.type().shape)) {
    return std::nullopt;
  }
  std::optional<ElementMap> map = ElementMap::dense(*whole.shape).moved_to(picked);
  if (!map) return every_other(picker);
  return Members{.whole = &before_reshapes(picker.input(0)), .map = std::move(*map)};
}

// Two tensors that a Concat makes the members of pairs.
struct Join {
  Value* first;
  Value* second;
  bool interleaved;
  // Of the result, with the pairs on its last axis.
  Dims shape;

  Dim pairs() const { return floor_divide(shape.back(), 2); }

  // The tensor of which `value` has the first (0) or the second (1) members, paired as here.
  Value* whole_of(Value& value, int member) const {
    const std::optional<Members> members = match_members(value);
    if (!members) return nullptr;
    Dims rows = shape;
    rows.pop_back();
    const std::optional<ElementMap> map = members->map.reshaped({product(rows), pairs()});
    const bool fits = map && map->has_stride(0, shape.back()) && map->has_stride(1, interleaved ? 2 : 1) &&
                      map->offset == member * (interleaved ? Dim(1) : pairs());
    return fits ? members->whole : nullptr;
  }
};

std::optional<Join> match_join(const Node& concat) {
  if (!concat.is(ops::concat) || concat.input_count() != 2 || !concat.output().type().is_static())
    return std::nullopt;
  const TensorType& part = concat.input(0).type();
  if (!is_float(part.element) || !part.is_static() || part.shape != concat.input(1).type().shape)
    return std::nullopt;
  const int64_t axis = concat.attributes<AxisAttributes>().axis;
  if (axis != -1 && axis != part.rank() - 1) return std::nullopt;
  Join join = {.first = &before_reshapes(concat.input(0)),
               .second = &before_reshapes(concat.input(1)),
               .interleaved = part.dim(-1) == 1 && part.rank() > 1,
               .shape = *part.shape};
  if (join.interleaved) join.shape.pop_back();
  join.shape.back() = 2 * join.shape.back();
  // With no pairs, the shapes would say nothing about the elements.
  return join.pairs().is_constant() && join.pairs() != 0 ? std::optional(std::move(join)) : std::nullopt;
}

struct Product {
  Value* factor;
  Value* table;
};

// Both ways to read a Mul, as far as the table has the factor's last size and does not widen it.
std::vector<Product> readings_of(const Value& value) {
  std::vector<Product> readings;
  const Node* node = inner_producer_if(value, ops::mul);
  for (int side = 0; node != nullptr && side < 2; ++side) {
    const Product reading = {.factor = &node->input(side), .table = &node->input(1 - side)};
    const TensorType& factor = reading.factor->type();
    const TensorType& table = reading.table->type();
    if (factor.is_static() && table.shape && table.rank() > 0 && keeps_shape_of(*node, *reading.factor) &&
        table.dim(-1) == factor.dim(-1)) {
      readings.push_back(reading);
    }
  }
  return readings;
}

bool fuse_turned_sum(Node& sum, int side, Rewriter& rewriter) {
  for (const auto& [turned, sines] : readings_of(sum.input(side))) {
    const std::optional<Join> join = match_join(before_reshapes(*turned).producer());
    const Node* negation = join ? producer_if(*join->first, ops::neg) : nullptr;
    if (negation == nullptr || turned->type().shape != join->shape) continue;
    const Value* whole = join->whole_of(*join->second, 0);
    if (whole == nullptr || join->whole_of(negation->input(0), 1) != whole) continue;
    for (const auto& [x, cosines] : readings_of(sum.input(1 - side))) {
      if (&before_reshapes(*x) != whole || x->type().shape != join->shape) continue;
      const RotaryAttributes attributes = {.interleaved = join->interleaved, .full_tables = true};
      rewriter.replace(sum, rewriter.add(ops::rotary, {x, cosines, sines}, attributes));
      return true;
    }
  }
  return false;
}

// A product of members with a table. Both are null if it is none.
struct ScaledMembers {
  Value* whole = nullptr;
  Value* table = nullptr;

  bool operator==(const ScaledMembers&) const = default;
};

ScaledMembers match_scaled(const Join& join, const Value& value, int member) {
  Dims shape = join.shape;
  shape.back() = join.pairs();
  for (const auto& [factor, table] : readings_of(value)) {
    Value* whole = factor->type().shape == shape ? join.whole_of(*factor, member) : nullptr;
    if (whole != nullptr) return {whole, table};
  }
  return {};
}

bool fuse_joined_sums(Node& concat, Rewriter& rewriter) {
  const std::optional<Join> join = match_join(concat);
  const Node* real = join ? inner_producer_if(*join->first, ops::sub) : nullptr;
  const Node* imaginary = join ? inner_producer_if(*join->second, ops::add) : nullptr;
  if (real == nullptr || imaginary == nullptr) return false;
  const ScaledMembers cosines = match_scaled(*join, real->input(0), 0);
  const ScaledMembers sines = match_scaled(*join, real->input(1), 1);
  if (cosines.whole == nullptr || sines.whole != cosines.whole) return false;
  const auto has_cosines_at = [&](int side) {
    return match_scaled(*join, imaginary->input(side), 1) == cosines &&
           match_scaled(*join, imaginary->input(1 - side), 0) == sines;
  };
  if (!has_cosines_at(0) && !has_cosines_at(1)) return false;
  Value& turned = rewriter.add(
      ops::rotary, {&reshaped_to(join->shape, *cosines.whole, rewriter), cosines.table, sines.table},
      RotaryAttributes{.interleaved = join->interleaved});
  rewriter.replace(concat, reshaped_to(*concat.output().type().shape, turned, rewriter));
  return true;
}

// The Transpose that puts the heads first then meets the attention, which can read the heads where they lie.
bool rotate_before_transpose(Node& rotary, Rewriter& rewriter) {
  const Node* transpose = inner_producer_if(rotary.input(0), ops::transpose);
  const std::optional<Shape> permutation = transpose != nullptr ? permutation_of(*transpose) : std::nullopt;
  if (!permutation || permutation->back() != std::ssize(*permutation) - 1) return false;
  Shape back(permutation->size());
  for (int axis = 0; axis < std::ssize(back); ++axis) back[(*permutation)[axis]] = axis;
  std::array<Dims, 2> shapes;
  for (const int table : {0, 1}) {
    const TensorType& type = rotary.input(1 + table).type();
    if (!type.is_static()) return false;
    Dims shape = *type.shape;
    shape.insert(shape.begin(), back.size() - shape.size(), 1);
    if (!moves_only_unit_axes(back, shape)) return false;
    for (const int64_t axis : back) shapes[table].push_back(shape[axis]);
  }
  Value& turned = rewriter.add(ops::rotary,
                               {&transpose->input(0), &reshaped_to(shapes[0], rotary.input(1), rewriter),
                                &reshaped_to(shapes[1], rotary.input(2), rewriter)},
                               rotary.fields());
  rewriter.replace(rotary, rewriter.add(ops::transpose, {&turned}, TransposeAttributes{*permutation}));
  return true;
}

bool fuse_rotation(Node& node, Rewriter& rewriter) {
  if (node.is(ops::add)) return fuse_turned_sum(node, 0, rewriter) || fuse_turned_sum(node, 1, rewriter);
  if (node.is(ops::rotary)) return rotate_before_transpose(node, rewriter);
  return fuse_joined_sums(node, rewriter);
}

}  // namespace

const Pass passes::fuse_rotary = {.name = "fuse-rotary", .rewrite = fuse_rotation};

}  // namespace graphmill
