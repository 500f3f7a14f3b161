// IntegerDense and IntegerConv in one form: a Dense is a convolution of one pixel in each image.
#pragma once

#include "engines/engine.h"
#include "engines/vector/convolution/convolver.h"
#include "engines/vector/integer/integer_sums.h"

namespace graphmill::vector {

// The constant inputs of a node, while it is being packed.
struct IntegerFilters {
  explicit IntegerFilters(const Node& node);

  // As an int8, like the zero point.
  int weight(int64_t filter, int64_t channel, int64_t tap) const {
    const int64_t index = channel * taps + tap;
    return as_int8(data[is_filter_last ? index * count + filter : filter * channels * taps + index]);
  }
  int zero(int64_t filter) const { return as_int8(zeros[filter]); }
  int as_int8(Byte weight) const { return (weight ^ flip) - 128; }

  const Byte* data;
  const Byte* zeros;
  const float* scales;
  int flip;
  bool is_filter_last;
  int64_t groups;
  int64_t count;
  int64_t channels;  // Of one group.
  int64_t taps;
};

// What a SumBlock needs for each filter.
class FilterTerms {
 public:
  FilterTerms(const IntegerFilters& filters, Packer& packer);

  bool has_zero_points() const;
  SumBlock block(Range rows, Range filters, int32_t* sums, const int32_t* row_sums) const;

 private:
  int64_t length_;
  // The sums, the zero points and the scales, each `length_` long.
  std::shared_ptr<void> storage_;
};

// For a channels-last window over one or two axes.
ImageGeometry window_geometry(const KernelContext& context, const Window& window,
                              std::span<const int64_t> taps);
ImageGeometry layer_geometry(const KernelContext& context, bool is_dense);
IntegerDestination layer_destination(const KernelContext& context);
// For a block of finished outputs.
void run_tail(const IntegerDestination& destination, Range rows, Range filters);

// Steps through the output pixels of a batch.
struct PixelWalk {
  PixelWalk(const ImageGeometry& geometry, int64_t pixel)
      : geometry(geometry),
        image(pixel / geometry.across.output / geometry.down.output),
        y(pixel / geometry.across.output % geometry.down.output),
        x(pixel % geometry.across.output) {}

  void next() {
    if (++x < geometry.across.output) return;
    x = 0;
    if (++y < geometry.down.output) return;
    y = 0;
    ++image;
  }
  int64_t input_pixel(int64_t row, int64_t column) const {
    return (image * geometry.down.input + row) * geometry.across.input + column;
  }

  const ImageGeometry& geometry;
  int64_t image;
  int64_t y;
  int64_t x;
};

std::unique_ptr<Kernel> make_integer_gemm(const IntegerFilters& filters, bool is_dense, Packer& packer);
// For one filter and one channel in each group.
std::unique_ptr<Kernel> make_integer_depthwise(const IntegerFilters& filters, Packer& packer);

}  // namespace graphmill::vector
