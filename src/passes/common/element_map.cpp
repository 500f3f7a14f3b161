#include "passes/common/element_map.h"

#include "ops/common/type_rules.h"
#include "ops/indexing/indexing.h"
#include "ops/shape/movement.h"
#include "passes/common/matching.h"

namespace graphmill {
namespace {

using Factor = ElementMap::Factor;

std::optional<Dim> exact_quotient(const Dim& dividend, const Dim& divisor) {
  Dim quotient = floor_divide(dividend, divisor);
  if (quotient * divisor != dividend) return std::nullopt;
  return quotient;
}

// The factors of all axes, innermost first, with contiguous neighbours joined.
std::vector<Factor> joined_factors(const ElementMap& map) {
  std::vector<Factor> factors;
  for (auto axis = map.axes.rbegin(); axis != map.axes.rend(); ++axis) {
    for (auto factor = axis->rbegin(); factor != axis->rend(); ++factor) {
      if (!factors.empty() && factor->stride == factors.back().size * factors.back().stride) {
        factors.back().size = factors.back().size * factor->size;
      } else {
        factors.push_back(*factor);
      }
    }
  }
  return factors;
}

// Keeps `size` positions of an axis, from `start` on.
std::optional<ElementMap> narrowed(ElementMap map, int axis, const Dim& start, const Dim& size) {
  ElementMap::Axis& factors = map.axes[axis];
  if (factors.size() != 1) return std::nullopt;
  map.offset = map.offset + start * factors[0].stride;
  factors[0].size = size;
  if (size == 1) factors.clear();
  return map;
}

// A start or an index, which counts from the end if negative. Unset unless it provably lies inside the axis.
std::optional<int64_t> position_in(const Dim& size, int64_t index) {
  if (!size.is_constant() || index < -size.value() || index >= size.value()) return std::nullopt;
  return index < 0 ? index + size.value() : index;
}

std::optional<int64_t> single_integer(const Node& node, int index, int64_t if_absent = 0) {
  if (!node.has_input(index)) return if_absent;
  const std::optional<Shape> elements = node.input(index).type().constant_contents();
  if (!elements || elements->size() != 1) return std::nullopt;
  return elements->front();
}

std::optional<ElementMap> sliced(const ElementMap& map, const Node& slice) {
  const std::optional<int64_t> listed_start = single_integer(slice, 1);
  const std::optional<int64_t> listed_axis = single_integer(slice, 3);
  if (!listed_start || !listed_axis || single_integer(slice, 4, 1) != 1) return std::nullopt;
  const TensorType& type = slice.input(0).type();
  const int axis = normalise_axis(*listed_axis, type.rank());
  const std::optional<int64_t> start = position_in(type.dim(axis), *listed_start);
  if (!start) return std::nullopt;
  return narrowed(map, axis, *start, slice.output().type().dim(axis));
}

std::optional<ElementMap> split_part(const ElementMap& map, const Value& part) {
  const Node& split = part.producer();
  const int axis = normalise_axis(split.attributes<SplitAttributes>().axis, part.type().rank());
  Dim start = 0;
  for (int index = 0; &split.output(index) != &part; ++index) {
    start = start + split.output(index).type().dim(axis);
  }
  return narrowed(map, axis, start, part.type().dim(axis));
}

std::optional<ElementMap> gathered(const ElementMap& map, const Node& gather) {
  const std::optional<int64_t> listed = single_integer(gather, 1);
  if (!listed) return std::nullopt;
  const TensorType& type = gather.input(0).type();
  const int axis = normalise_axis(gather.attributes<AxisAttributes>().axis, type.rank());
  const std::optional<int64_t> index = position_in(type.dim(axis), *listed);
  const std::optional<ElementMap> part = index ? narrowed(map, axis, *index, 1) : std::nullopt;
  return part ? part->reshaped(*gather.output().type().shape) : std::nullopt;
}

}  // namespace

ElementMap ElementMap::dense(const Dims& shape) {
  ElementMap map;
  map.axes.resize(shape.size());
  Dim stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] != 1) map.axes[axis] = {{.size = shape[axis], .stride = stride}};
    stride = stride * shape[axis];
  }
  return map;
}

std::optional<ElementMap> ElementMap::reshaped(const Dims& shape) const {
  std::vector<Factor> factors = joined_factors(*this);
  ElementMap result = {.axes = std::vector<Axis>(shape.size()), .offset = offset};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Dim missing = shape[axis];
    while (missing != 1) {
      if (factors.empty()) return std::nullopt;
      Factor& outermost = factors.back();
      if (const std::optional<Dim> rest = exact_quotient(missing, outermost.size)) {
        result.axes[axis].push_back(outermost);
        factors.pop_back();
        missing = *rest;
      } else if (const std::optional<Dim> inner = exact_quotient(outermost.size, missing)) {
        result.axes[axis].push_back({.size = missing, .stride = outermost.stride * *inner});
        outermost.size = *inner;
        missing = 1;
      } else {
        return std::nullopt;
      }
    }
  }
  if (!factors.empty()) return std::nullopt;
  return result;
}

ElementMap ElementMap::transposed(const Shape& permutation) const {
  ElementMap result = {.axes = {}, .offset = offset};
  for (const int64_t axis : permutation) result.axes.push_back(axes[axis]);
  return result;
}

std::optional<ElementMap> ElementMap::moved_to(const Value& output) const {
  const Node& node = output.producer();
  if (!is_mover(node) || !output.type().is_static() || !node.input(0).type().is_static()) return std::nullopt;
  if (node.is(ops::trans_shape)) return reshaped(*output.type().shape);
  if (node.is(ops::transpose)) return transposed(*permutation_of(node));
  if (node.is(ops::slice)) return sliced(*this, node);
  return node.is(ops::split) ? split_part(*this, output) : gathered(*this, node);
}

bool ElementMap::has_stride(int axis, const Dim& stride) const {
  return axes[axis].empty() || (axes[axis].size() == 1 && axes[axis][0].stride == stride);
}

bool is_mover(const Node& node) {
  return node.is(ops::trans_shape) || node.is(ops::transpose) || node.is(ops::slice) || node.is(ops::split) ||
         node.is(ops::gather);
}

}  // namespace graphmill
