#include "ops/nn/sliding.h"

#include <algorithm>

#include "ops/common/type_rules.h"

namespace graphmill {
namespace {

constexpr int64_t largest_window_value = 0x7fffffff;

// How many of 0, step, 2 * step... lie below the limit.
int64_t steps_below(int64_t limit, int64_t step) {
  return limit > 0 ? (limit + step - 1) / step : 0;
}

}  // namespace

ImageDims ImageDims::of(const TensorType& type, int spatial_rank, const Window& window) {
  require_rank(type, spatial_rank + 2, "the input");
  const Dims dims = type.shape.value_or(Dims(spatial_rank + 2, Dim::unknown()));
  const auto spatial = dims.begin() + (window.channels_last ? 1 : 2);
  return {dims[0], window.channels_last ? dims.back() : dims[1], Dims(spatial, spatial + spatial_rank)};
}

Dims ImageDims::joined(const Window& window) const {
  Dims dims = spatial;
  dims.insert(window.channels_last ? dims.end() : dims.begin(), channels);
  dims.insert(dims.begin(), batch);
  return dims;
}

void check_window_list(const Shape& list, size_t length, int64_t lowest, std::string_view what) {
  if (!list.empty() && list.size() != length)
    fail(ErrorKind::bad_model, "the {} must have {} entries, but are {}", what, length, to_string(list));
  for (const int64_t value : list) {
    if (value < lowest || value > largest_window_value) {
      fail(ErrorKind::bad_model, "the {} must lie between {} and {}, but are {}", what, lowest,
           largest_window_value, to_string(list));
    }
  }
}

void check_window(const Window& window, int spatial_rank) {
  check_window_list(window.strides, spatial_rank, 1, "strides");
  check_window_list(window.dilations, spatial_rank, 1, "dilations");
  check_window_list(window.pads, 2 * static_cast<size_t>(spatial_rank), 0, "pads");
}

Dim window_span(const Window& window, int axis, const Dim& taps) {
  if (taps.is_constant()) check_window_list({taps.value()}, 1, 1, "window's sizes");
  return ((taps - 1) * listed_window(window, axis).dilation) + 1;
}

WindowAxis listed_window(const Window& window, int axis) {
  const bool padded = window.padding == Padding::listed && !window.pads.empty();
  return {.stride = window.strides.empty() ? 1 : window.strides[axis],
          .dilation = window.dilations.empty() ? 1 : window.dilations[axis],
          .pad_begin = padded ? window.pads[axis] : 0,
          .pad_end = padded ? window.pads[(window.pads.size() / 2) + axis] : 0};
}

Dim window_count(const Window& window, int axis, const Dim& input_size, const Dim& taps, bool ceil_mode) {
  const Dim span = window_span(window, axis, taps);
  const WindowAxis listed = listed_window(window, axis);
  if (window.padding != Padding::listed) return ceil_divide(input_size, listed.stride);
  const Dim slack = Dim(listed.pad_end + listed.stride) - span;
  const Dim count = ceil_mode ? ceil_divide(input_size + listed.pad_begin + min(slack, 0), listed.stride)
                              : floor_divide(input_size + listed.pad_begin + slack, listed.stride);
  if (count.is_constant() && count.value() < (input_size == 0 ? 0 : 1)) {
    fail(ErrorKind::bad_model, "a window that spans {} does not fit a size of {} with padding of {} and {}",
         to_string(span), to_string(input_size), listed.pad_begin, listed.pad_end);
  }
  return count;
}

ImageLayout::ImageLayout(const Shape& shape, const Window& window)
    : batch(shape[0]),
      channels(window.channels_last ? shape.back() : shape[1]),
      spatial(shape.begin() + (window.channels_last ? 1 : 2), shape.end() - (window.channels_last ? 1 : 0)),
      pixels(element_count(spatial)),
      channel_stride(window.channels_last ? 1 : pixels),
      pixel_stride(window.channels_last ? channels : 1) {}

WindowAxes resolve_windows(const Window& window, const Shape& input_sizes, const Shape& taps) {
  WindowAxes axes;
  for (int axis = 0; axis < taps.size(); ++axis)
    axes.push_back(resolve_window(window, axis, input_sizes[axis], taps[axis]));
  return axes;
}

TapRun taps_inside(const WindowAxis& axis, int64_t output_position, int64_t input_size, int64_t taps) {
  const int64_t start = (output_position * axis.stride) - axis.pad_begin;
  const int64_t first = steps_below(-start, axis.dilation);
  const int64_t end = std::min(taps, steps_below(input_size - start, axis.dilation));
  return {.count = std::max<int64_t>(end - first, 0),
          .first_tap = first,
          .first_input = start + (first * axis.dilation),
          .input_step = axis.dilation};
}

void for_each_tap(const TapRuns& runs, const Shape& input_sizes, const Shape& taps,
                  absl::FunctionRef<void(int64_t, int64_t)> body) {
  int64_t combinations = 1;
  for (const TapRun& run : runs) combinations *= run.count;
  Shape steps(runs.size());
  for (int64_t combination = 0; combination < combinations; ++combination) {
    int64_t pixel = 0;
    int64_t tap = 0;
    for (size_t axis = 0; axis < runs.size(); ++axis) {
      pixel = (pixel * input_sizes[axis]) + runs[axis].first_input + (steps[axis] * runs[axis].input_step);
      tap = (tap * taps[axis]) + runs[axis].first_tap + (steps[axis] * runs[axis].tap_step);
    }
    body(pixel, tap);
    for (size_t axis = runs.size(); axis-- > 0 && ++steps[axis] == runs[axis].count;) steps[axis] = 0;
  }
}

}  // namespace graphmill
