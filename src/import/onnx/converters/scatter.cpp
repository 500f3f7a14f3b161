// The ops that write elements at indices.
#include "ops/indexing/scatter.h"

#include "import/onnx/converters.h"
#include "import/onnx/layout_pieces.h"
#include "ops/common/type_rules.h"
#include "ops/elementwise/binary.h"
#include "ops/indexing/indexing.h"
#include "ops/nn/patches.h"
#include "ops/nn/sliding.h"
#include "ops/shape/movement.h"

namespace graphmill::onnx {
namespace {

Combine read_combine(NodeContext& node) {
  const auto combine = node.choice<Combine>("reduction", {{"none", Combine::replace},
                                                          {"add", Combine::add},
                                                          {"mul", Combine::mul},
                                                          {"max", Combine::max},
                                                          {"min", Combine::min}});
  if (element_of(node.input(0)) != ElementType::boolean || combine == Combine::replace) return combine;
  return combine == Combine::add || combine == Combine::max ? Combine::max : Combine::min;
}

Value* scatter(NodeContext& node, Value* x, Value* indices, Value* updates, const ScatterAttributes& how) {
  if (element_of(x) != ElementType::boolean) return node.add(ops::scatter, {x, indices, updates}, how);
  Value* bytes =
      node.add(ops::scatter,
               {cast(node, x, ElementType::uint8), indices, cast(node, updates, ElementType::uint8)}, how);
  return cast(node, bytes, ElementType::boolean);
}

// The positions count through all of x.
Value* scatter_flat(NodeContext& node, Value* x, Value* positions, Value* updates, Combine combine) {
  return reshape_like(node, scatter(node, reshape_to(node, x, {-1}), positions, updates, {combine}), x);
}

Value* scatter_nd(NodeContext& node) {
  const Combine combine = read_combine(node);
  if (combine == Combine::replace) return direct<ops::scatter_nd>(node);
  Value* x = node.input(0);
  Value* indices = cast(node, node.input(1), ElementType::int64);
  Value* sizes =
      node.add(ops::slice, {node.add(ops::shape_of, {x}), list(node, {0}), size_on(node, indices, -1)});
  Value* is_negative = node.add(ops::less, {indices, scalar(node, 0, indices)});
  indices = node.add(ops::where, {is_negative, node.add(ops::add, {indices, sizes}), indices});
  return scatter(node, x, indices, node.input(2), {.combine = combine, .has_tuples = true});
}

// Each update goes to where GatherElements would have read it.
Value* scatter_elements(NodeContext& node) {
  Value* x = node.input(0);
  Value* positions =
      node.add(ops::gather_elements, {positions_in(node, node.add(ops::shape_of, {x})), node.input(1)},
               AxisAttributes{node.integer("axis", 0)});
  return scatter_flat(node, x, positions, node.input(2), read_combine(node));
}

// The axes up to the sequence's are taken as one, so each step of the update is a row.
Value* tensor_scatter(NodeContext& node) {
  Value* cache = node.input(0);
  Value* update = node.input(1);
  const int axis = normalise_axis(node.integer("axis", -2), rank_of(cache));
  if (axis == 0) fail(ErrorKind::bad_model, "the axis must not be that of the batch");
  require_rank(update->type(), rank_of(cache), "the update");
  Value* steps = insert_axes(node, range_below(node, size_on(node, update, axis)), counting(0, axis));
  if (Value* starts = node.optional_input(2)) {
    require_rank(starts->type(), 1, "the write indices");
    steps = node.add(ops::add, {steps, insert_axes(node, starts, counting(1, axis + 1))});
  }
  if (node.choice<bool>("mode", {{"linear", false}, {"circular", true}}))
    steps = node.add(ops::floor_mod, {steps, size_on(node, cache, axis)});
  Value* cache_shape = node.add(ops::shape_of, {cache});
  steps = node.add(ops::expand, {steps, slice_on(node, node.add(ops::shape_of, {update}), 0, 0, axis + 1)});
  Value* rows =
      node.add(ops::gather_elements, {positions_in(node, slice_on(node, cache_shape, 0, 0, axis + 1)), steps},
               AxisAttributes{axis});
  Value* by_rows = reshape(
      node, cache,
      {size_over(node, cache, counting(0, axis + 1)), slice_on(node, cache_shape, 0, axis + 1, to_the_end)});
  return reshape(node, node.add(ops::scatter, {by_rows, rows, update}), {cache_shape});
}

// The indices count through the output. By default that is the smallest input that pools to x's shape.
Value* max_unpool(NodeContext& node) {
  Value* x = node.input(0);
  const Shape taps = node.integers("kernel_shape");
  const Window window{.strides = node.integers("strides"), .pads = node.integers("pads")};
  const int spatial_rank = static_cast<int>(taps.size());
  require_rank(x->type(), spatial_rank + 2, "the input");
  check_window(window, spatial_rank);
  check_window_list(taps, spatial_rank, 1, "window's sizes");
  Shape factors = {1, 1};
  Shape margins = {0, 0};
  for (int axis = 0; axis < spatial_rank; ++axis) {
    const WindowAxis listed = listed_window(window, axis);
    factors.push_back(listed.stride);
    margins.push_back(taps[axis] - listed.stride - listed.pad_begin - listed.pad_end);
  }
  Value* shape = node.optional_input(2);
  if (shape == nullptr) {
    shape = node.add(ops::add, {node.add(ops::mul, {node.add(ops::shape_of, {x}), list(node, factors)}),
                                list(node, margins)});
  }
  Value* zeros = node.add(ops::expand, {scalar(node, 0, x), shape});
  return scatter_flat(node, zeros, node.input(1), x, Combine::replace);
}

}  // namespace

ConverterTable scatter_converters() {
  return {
      {"MaxUnpool", max_unpool}, {"Scatter", scatter_elements},     {"ScatterElements", scatter_elements},
      {"ScatterND", scatter_nd}, {"TensorScatter", tensor_scatter},
  };
}

}  // namespace graphmill::onnx
