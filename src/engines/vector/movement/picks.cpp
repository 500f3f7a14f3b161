#include "engines/vector/movement/picks.h"

namespace graphmill::vector {
namespace {

// Each of `blocks` has `tuples` picks, which name positions on the axes [first_axis, first_axis + depth).
Picks picks_in_blocks(const Shape& shape, const TensorView& indices, int first_axis, int depth,
                      int64_t tuples, bool blocks_share_tuples) {
  const AxisSplit split(shape, first_axis, first_axis + depth);
  Picks picks;
  picks.indices = &indices;
  picks.loops.add_inner({split.outer, {split.middle, blocks_share_tuples ? 0 : tuples * depth, tuples}});
  picks.row = {tuples, {0, depth, 1}};
  picks.count = split.outer * tuples;
  picks.sizes.assign(shape.begin() + first_axis, shape.begin() + first_axis + depth);
  picks.strides = strides_of(picks.sizes);
  picks.slice_length = split.inner;
  picks.group_size = tuples;
  return picks;
}

}  // namespace

Picks Picks::of_slices(const Shape& shape, const TensorView& indices, int axis) {
  return picks_in_blocks(shape, indices, axis, 1, indices.size(), true);
}

Picks Picks::of_tuples(const Shape& shape, const TensorView& indices, int batch_axes) {
  const int64_t tuples = AxisSplit(indices.shape, batch_axes, indices.rank() - 1).middle;
  return picks_in_blocks(shape, indices, batch_axes, static_cast<int>(indices.shape.back()), tuples, false);
}

Picks Picks::of_elements(const Shape& shape, const TensorView& indices, int axis) {
  Shape strides = strides_of(shape);
  const Shape own_strides = strides_of(indices.shape);
  Picks picks;
  picks.indices = &indices;
  picks.count = indices.size();
  picks.sizes = {shape[axis]};
  picks.strides = {std::exchange(strides[axis], 0)};
  const auto add_loop = [&](int along) {
    picks.loops.add_inner({indices.shape[along], {strides[along], own_strides[along], own_strides[along]}});
  };
  const AxisSplit split(indices.shape, axis, axis + 1);
  picks.group_size = split.middle * split.inner;
  // Where no axis before the indexed one parts the picks into groups, the next can, if long rows remain.
  constexpr int64_t shortest_row = 64;
  const bool swaps = split.outer == 1 && axis + 2 < indices.rank() && own_strides[axis + 1] >= shortest_row;
  if (swaps) {
    picks.group_size = split.middle * own_strides[axis + 1];
    add_loop(axis + 1);
  }
  for (int along = 0; along < indices.rank(); ++along) {
    if (!swaps || along != axis + 1) add_loop(along);
  }
  picks.row = picks.loops.take_inner();
  return picks;
}

}  // namespace graphmill::vector
