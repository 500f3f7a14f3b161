#include "ops/nn/window.h"

#include <algorithm>

#include "ir/axis_map.h"
#include "ops/nn/sliding.h"

namespace graphmill {

WindowAxis resolve_window(const Window& window, int spatial_axis, int64_t input_size, int64_t taps) {
  WindowAxis axis = listed_window(window, spatial_axis);
  if (window.padding == Padding::listed) return axis;
  const int64_t outputs = (input_size + axis.stride - 1) / axis.stride;
  const int64_t reach = ((outputs - 1) * axis.stride) + ((taps - 1) * axis.dilation) + 1;
  const int64_t total = std::max<int64_t>(reach - input_size, 0);
  axis.pad_begin = window.padding == Padding::same_upper ? total / 2 : total - (total / 2);
  axis.pad_end = total - axis.pad_begin;
  return axis;
}

bool relayout_window(const Node& node, const Relayout& layout, Window& window) {
  if (window.channels_last || !layout.is_channels_last()) return false;
  window.channels_last = true;
  const ElementType element = node.input(0).type().element;
  return element == ElementType::float32 || size_of(element) == 1;
}

}  // namespace graphmill
