#include "passes/common/element_map.h"

#include "ir/axis_map.h"
#include "ops/shape/shape.h"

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
bool narrow(ElementMap::Axis& factors, Dim& offset, const Dim& start, const Dim& size) {
  if (factors.size() != 1) return false;
  offset = offset + start * factors[0].stride;
  factors[0].size = size;
  if (size == 1) factors.clear();
  return true;
}

// Unset unless each axis is kept or cut, and the output has no others but of size 1.
std::optional<ElementMap> along_links(const ElementMap& map, const Value& output) {
  const Node& node = output.producer();
  int index = 0;
  while (&node.output(index) != &output) ++index;
  const Dims& shape = *output.type().shape;
  Dims found(shape.size(), 1);
  ElementMap result = {.axes = std::vector<ElementMap::Axis>(shape.size()), .offset = map.offset};
  for (int axis = 0; axis < std::ssize(map.axes); ++axis) {
    const AxisLink link = link_of({.node = node, .input = 0, .axis = axis, .output = index});
    ElementMap::Axis factors = map.axes[axis];
    Dim size = node.input(0).type().dim(axis);
    if (link.kind == AxisLink::Kind::cut) {
      size = link.to ? shape[*link.to] : Dim(1);
      if (!narrow(factors, result.offset, link.start, size)) return std::nullopt;
    } else if (link.kind != AxisLink::Kind::kept) {
      return std::nullopt;
    }
    if (!link.to) continue;
    result.axes[*link.to] = std::move(factors);
    found[*link.to] = size;
  }
  return found == shape ? std::optional(std::move(result)) : std::nullopt;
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
  return node.op().is_view ? reshaped(*output.type().shape) : along_links(*this, output);
}

bool ElementMap::has_stride(int axis, const Dim& stride) const {
  return axes[axis].empty() || (axes[axis].size() == 1 && axes[axis][0].stride == stride);
}

bool is_mover(const Node& node) {
  // Other views become a TransShape where their shapes are known, unless they check something.
  if (node.op().is_view) return node.is(ops::trans_shape);
  return node.op().movement != Movement::none && !node.op().has_effects;
}

}  // namespace graphmill
