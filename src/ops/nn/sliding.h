// What the type rules and plain kernels of convolution and pooling share.
#pragma once

#include "ops/common/loops.h"
#include "ops/nn/window.h"

namespace graphmill {

// The shape of an input or output in either layout.
struct ImageDims {
  // All are unknown where the type has no shape.
  static ImageDims of(const TensorType& type, int spatial_rank, const Window& window);
  Dims joined(const Window& window) const;

  Dim batch;
  Dim channels;
  Dims spatial;
};

// Requires an empty list, or `length` entries from `lowest` to a limit that keeps window arithmetic in int64.
void check_window_list(const Shape& list, size_t length, int64_t lowest, std::string_view what);
void check_window(const Window& window, int spatial_rank);
// From the first tap to the last, on an axis of a checked window.
Dim window_span(const Window& window, int axis, const Dim& taps);
// The window's stride, dilation and listed padding on one axis.
WindowAxis listed_window(const Window& window, int axis);
// How many windows fit on an axis. Fails if none does.
Dim window_count(const Window& window, int axis, const Dim& input_size, const Dim& taps, bool ceil_mode);

// Where the elements of a real tensor lie, in either layout.
struct ImageLayout {
  ImageLayout(const Shape& shape, const Window& window);
  int64_t offset(int64_t image, int64_t channel, int64_t pixel) const {
    return (image * channels * pixels) + (channel * channel_stride) + (pixel * pixel_stride);
  }

  int64_t batch;
  int64_t channels;
  Shape spatial;
  int64_t pixels;
  int64_t channel_stride;
  int64_t pixel_stride;
};

// The taps on one axis that meet the input for one output position, and where they meet it.
struct TapRun {
  int64_t count = 0;
  int64_t first_tap = 0;
  int64_t tap_step = 1;
  int64_t first_input = 0;
  int64_t input_step = 1;
};
using TapRuns = absl::InlinedVector<TapRun, 4>;
using WindowAxes = absl::InlinedVector<WindowAxis, 4>;

WindowAxes resolve_windows(const Window& window, const Shape& input_sizes, const Shape& taps);
TapRun taps_inside(const WindowAxis& axis, int64_t output_position, int64_t input_size, int64_t taps);

// Calls body(input pixel, tap) for each combination of the runs. Both count row-major.
void for_each_tap(const TapRuns& runs, const Shape& input_sizes, const Shape& taps,
                  absl::FunctionRef<void(int64_t, int64_t)> body);

}  // namespace graphmill
