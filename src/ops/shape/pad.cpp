// Pad. Negative pads crop first, so the modes that repeat elements see only those that are kept.
#include <algorithm>

#include "ir/kernel_context.h"
#include "ir/op_rules.h"
#include "ops/common/size_rules.h"
#include "ops/common/strided_walk.h"
#include "ops/shape/movement.h"

namespace graphmill {
namespace {

Dim padded_size(const Dim& size, const Dim& begin, const Dim& end, PadMode mode) {
  for (const Dim& pad : {begin, end}) {
    if (pad.is_known() && (pad.lowest() > longest_axis || pad.highest() < -longest_axis)) {
      fail(ErrorKind::limit, "a pad is beyond 2^48: {}", to_string(pad));
    }
  }
  Dim padded = size + begin + end;
  const Dim kept = size + min(begin, 0) + min(end, 0);
  if (mode != PadMode::constant && kept.is_known() && kept.highest() <= 0 && differ(padded, 0)) {
    fail(ErrorKind::bad_model, "an empty axis has no elements to repeat");
  }
  return padded;
}

void infer_pad(TypeContext& context) {
  const TensorType& input = context.input(0);
  const std::optional<Dims> pads = index_list(context, 1, "the pads");
  if (context.has_input(2)) {
    require_element(context.input(2), input.element, "the value");
    require_element_count(context.input(2), 1, "the value");
  }
  const std::optional<Dims> listed = context.has_input(3) ? index_list(context, 3, "the axes") : std::nullopt;
  if (!input.shape) return context.add_output({input.element});
  const std::optional<Shape> axes =
      distinct_axes(context.has_input(3) ? listed : first_axes(input.rank()), input.rank());
  if (!axes || !pads) return context.add_output({input.element, unknown_sizes_like(input)});
  require_length(pads, 2 * axes->size(), "the pads");
  Dims sizes = *input.shape;
  const PadMode mode = context.attributes<PadAttributes>().mode;
  for (size_t index = 0; index < axes->size(); ++index) {
    Dim& size = sizes[(*axes)[index]];
    size = padded_size(size, (*pads)[index], (*pads)[axes->size() + index], mode);
  }
  context.add_output(checked_type(input.element, std::move(sizes)));
}

// The index in [0, kept) whose element is repeated at an index outside.
int64_t repeated_index(int64_t index, int64_t kept, PadMode mode) {
  if (mode == PadMode::edge || kept == 1) return std::clamp<int64_t>(index, 0, kept - 1);
  const int64_t period = mode == PadMode::wrap ? kept : 2 * (kept - 1);
  const int64_t phase = ((index % period) + period) % period;
  return phase < kept ? phase : period - phase;
}

// Fills the margins one axis at a time, each from the block that is complete so far, which then grows.
void repeat_into_margins(const TensorView& output, StridedRegion complete, const Shape& margins,
                         PadMode mode) {
  for (int axis = output.rank(); axis-- > 0;) {
    const int64_t kept = complete.shape[axis];
    const int64_t stride = complete.strides[axis];
    complete.shape[axis] = 1;
    const StridedWalk layer(complete.shape, std::array{complete.strides, complete.strides});
    const auto fill = [&](int64_t first, int64_t end) {
      for (int64_t index = first; index < end; ++index) {
        const int64_t source = complete.offset + (repeated_index(index, kept, mode) * stride);
        copy_along(layer, output.type, address_of(output, source),
                   address_of(output, complete.offset + (index * stride)));
      }
    };
    fill(-margins[axis], 0);
    fill(kept, output.shape[axis] - margins[axis]);
    complete.shape[axis] = output.shape[axis];
    complete.offset -= margins[axis] * stride;
  }
}

// As repeat_into_margins, with one element for all.
void fill_margins(const TensorView& output, StridedRegion complete, const Shape& margins,
                  const void* element) {
  for (int axis = output.rank(); axis-- > 0;) {
    const int64_t kept = complete.shape[axis];
    const int64_t stride = complete.strides[axis];
    const auto fill = [&](int64_t first, int64_t end) {
      if (first == end) return;
      complete.shape[axis] = end - first;
      copy_along(StridedWalk(complete.shape, std::array{Shape(output.rank()), complete.strides}), output.type,
                 element, address_of(output, complete.offset + (first * stride)));
    };
    fill(-margins[axis], 0);
    fill(kept, output.shape[axis] - margins[axis]);
    complete.shape[axis] = output.shape[axis];
    complete.offset -= margins[axis] * stride;
  }
}

void run_pad(KernelContext& context) {
  const TensorView& input = context.input(0);
  const TensorView& pads = context.input(1);
  const TensorView& output = context.output();
  const PadMode mode = context.attributes<PadAttributes>().mode;
  const int64_t zero = 0;
  const void* element = context.has_input(2) ? static_cast<const void*>(context.input(2).data) : &zero;
  const Shape source_strides = strides_of(input.shape);
  int64_t source_offset = 0;
  StridedRegion kept = {input.shape, strides_of(output.shape)};
  Shape margins(input.rank());
  const int64_t count = pads.size() / 2;
  for (int64_t index = 0; index < count; ++index) {
    const int axis = listed_axis(context, 3, index, input.rank());
    const int64_t begin = pads.integer_at(index);
    const int64_t cropped = std::max<int64_t>(-begin, 0);
    kept.shape[axis] += std::min<int64_t>(pads.integer_at(count + index), 0) - cropped;
    if (kept.shape[axis] <= 0) return fill_with(element, output);
    margins[axis] = std::max<int64_t>(begin, 0);
    source_offset += cropped * source_strides[axis];
    kept.offset += margins[axis] * kept.strides[axis];
  }
  const StridedWalk walk(kept.shape, std::array{source_strides, kept.strides});
  copy_along(walk, input.type, address_of(input, source_offset), address_of(output, kept.offset));
  if (mode == PadMode::constant) return fill_margins(output, kept, margins, element);
  repeat_into_margins(output, kept, margins, mode);
}

AxisLink pad_axes(const InputAxis& from) {
  const std::optional<Shape> axes = rules::listed_axes(from.node, 3, from.rank());
  if (from.input != 0 || !axes) return {};
  const std::optional<Dims>& pads = from.node.input(1).type().contents;
  for (size_t entry = 0; entry < axes->size(); ++entry) {
    if (from.is((*axes)[entry]) && (!pads || pads->at(entry) != 0 || pads->at(entry + axes->size()) != 0))
      return {.kind = AxisLink::Kind::moved, .to = from.axis};
  }
  return AxisLink::kept(from.axis);
}

bool relayout_pad(const Node& node, Relayout& layout) {
  return rules::relayout_listed_axes(node, layout, 3, layout.rank());
}

}  // namespace

constinit const Op ops::pad = {.name = "Pad",
                               .summary = "Pads with all begins, then all ends. Negative ones crop.",
                               .inputs = "x, pads, value?, axes?",
                               .default_attributes = defaults_of<PadAttributes>,
                               .infer = infer_pad,
                               .kernel = run_pad,
                               .axes = pad_axes,
                               .relayout = relayout_pad,
                               .movement = Movement::embeds,
                               .copied_inputs = input_bit(0) | input_bit(2),
                               .size_inputs = input_bit(1),
                               .unchanged_input = [](const Node& node) {
                                 return rules::is_filled_with(node.input(1), 0) ? &node.input(0) : nullptr;
                               }};

}  // namespace graphmill
