// The sliding window of convolution and pooling.
#pragma once

#include "ir/op.h"

namespace graphmill {

enum class Padding : std::uint8_t { listed, same_upper, same_lower };

// Lists have an entry for each spatial axis. Empty ones mean strides and dilations of 1, and no padding.
struct Window {
  Shape strides;
  Shape dilations;
  // All begins, then all ends.
  Shape pads;
  Padding padding = Padding::listed;
  // Whether tensors are [batch, spatial..., channels], and not [batch, channels, spatial...].
  bool channels_last = false;

  void visit(AttributeVisitor& visitor) {
    visitor.field("strides", strides);
    visitor.field("dilations", dilations);
    visitor.field("pads", pads);
    visitor.choice("padding", padding, {"listed", "same_upper", "same_lower"});
    visitor.field("channels_last", channels_last);
  }
};

// Output position o reads input positions o * stride - pad_begin + tap * dilation.
struct WindowAxis {
  int64_t stride;
  int64_t dilation;
  int64_t pad_begin;
  int64_t pad_end;
};

// Fills in the defaults and the "same" padding for one of the spatial axes.
WindowAxis resolve_window(const Window& window, int spatial_axis, int64_t input_size, int64_t taps);

// For Op::relayout: turns the node's window channels-last, for the element types that have kernels there.
bool relayout_window(const Node& node, const Relayout& layout, Window& window);

}  // namespace graphmill
