#include "engines/vector/convolution/depthwise_line.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/vector/convolution/depthwise_line.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "engines/vector/matrix/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE {
namespace {

// The lanes that a turn reads. Plain depthwise convolution has one turn, and moves no lanes.
template <bool Grouped>
HWY_INLINE Vector in_turn(Vector value, int64_t turn) {
  if constexpr (!Grouped) return value;
  const hn::RebindToSigned<Floats> d;
  const auto sources = hn::Xor(hn::Iota(d, 0), hn::Set(d, static_cast<int32_t>(turn)));
  return hn::TableLookupLanes(value, hn::IndicesFromVec(Floats(), sources));
}

// A sweep is one turn over one row of the window.
struct Sweep {
  int64_t start;
  int64_t row = 0;
  int64_t turn = 0;
  int64_t index = 0;

  template <bool Grouped>
  HWY_INLINE void advance(const DepthwiseLine& line) {
    ++index;
    if (Grouped && ++turn < line.turns) return;
    turn = 0;
    ++row;
    start += line.row_stride;
    if (start >= line.image_floats) start -= line.image_floats;
  }
};

// One pixel, for any window. Each multiplication needs two loads.
template <bool Grouped, int Vectors>
HWY_INLINE void convolve_channels(const DepthwiseLine& line, int64_t pixel, Range taps, int64_t channel,
                                  int64_t last_lanes, const Destination& destination) {
  const Floats d;
  const Destination target = destination.at(pixel, channel);
  const int64_t padded_channels = round_up(line.channels, lanes);
  Tile<1, Vectors> sums;
  start_tile<1, Vectors>(target.bias, last_lanes, sums);
  for (Sweep sweep{line.first_row}; sweep.row < line.rows; sweep.advance<Grouped>(line)) {
    for (int64_t tap = taps.first; tap < taps.end; ++tap) {
      const float* input =
          line.input + sweep.start + line.across.source(pixel, tap) * line.channels + channel;
      const float* weights =
          line.weights + (sweep.index * line.across.window + tap) * padded_channels + channel;
      GRAPHMILL_UNROLL for (int vector = 0; vector < Vectors; ++vector) {
        const Vector value = load_up_to(d, input + vector * lanes, vector + 1 < Vectors ? lanes : last_lanes);
        sums[0][vector] = hn::MulAdd(in_turn<Grouped>(value, sweep.turn),
                                     hn::LoadU(d, weights + vector * lanes), sums[0][vector]);
      }
    }
  }
  finish_tile<1, Vectors>(sums, last_lanes, target);
}

template <bool Grouped>
void convolve_pixel(const DepthwiseLine& line, int64_t pixel, const Destination& destination) {
  constexpr int vectors = 4;
  const Range taps = line.across.taps_inside(pixel);
  int64_t channel = 0;
  for (; channel + vectors * lanes <= line.channels; channel += vectors * lanes) {
    convolve_channels<Grouped, vectors>(line, pixel, taps, channel, lanes, destination);
  }
  for (; channel < line.channels; channel += lanes) {
    convolve_channels<Grouped, 1>(line, pixel, taps, channel, line.channels - channel, destination);
  }
}

// Their sums and a row of the widest window's weights fit in sixteen registers.
constexpr int strip_pixels = 7;

// A strip of neighbouring pixels, for a known window. Each input is loaded once for all the pixels that use
// it, and each sum is taken in the same order as in convolve_pixel.
template <bool Grouped, int Window, int Stride>
HWY_INLINE void convolve_strip_channels(const DepthwiseLine& line, int64_t pixel, int64_t channel,
                                        int64_t count, const Destination& destination) {
  const Floats d;
  const Destination target = destination.at(pixel, channel);
  const int64_t padded_channels = round_up(line.channels, lanes);
  const int64_t first_column = line.across.source(pixel, 0);
  Tile<strip_pixels, 1> sums;
  start_tile<strip_pixels, 1>(target.bias, count, sums);
  for (Sweep sweep{line.first_row}; sweep.row < line.rows; sweep.advance<Grouped>(line)) {
    Vector weights[Window];
    GRAPHMILL_UNROLL for (int tap = 0; tap < Window; ++tap) {
      weights[tap] = hn::LoadU(d, line.weights + (sweep.index * Window + tap) * padded_channels + channel);
    }
    int64_t offset = sweep.start + first_column * line.channels + channel;
    constexpr int columns = (strip_pixels - 1) * Stride + Window;
    GRAPHMILL_UNROLL for (int column = 0; column < columns; ++column, offset += line.channels) {
      if (column < Window / 2 && first_column + column < 0) continue;
      if (column >= columns - Window / 2 && first_column + column >= line.across.input) continue;
      Vector value = in_turn<Grouped>(load_up_to(d, line.input + offset, count), sweep.turn);
      keep_in_register(value);
      GRAPHMILL_UNROLL for (int index = 0; index < strip_pixels; ++index) {
        const int tap = column - index * Stride;
        if (tap >= 0 && tap < Window) sums[index][0] = hn::MulAdd(value, weights[tap], sums[index][0]);
      }
    }
  }
  finish_tile<strip_pixels, 1>(sums, count, target);
}

// The arguments are copies, which the compiler knows that no store can change.
template <bool Grouped, int Window, int Stride>
void convolve_strips(DepthwiseLine line, Range pixels, Destination destination) {
  for (int64_t pixel = pixels.first; pixel < pixels.end; pixel += strip_pixels) {
    int64_t channel = 0;
    for (; channel + lanes <= line.channels; channel += lanes) {
      convolve_strip_channels<Grouped, Window, Stride>(line, pixel, channel, lanes, destination);
    }
    if (channel < line.channels) {
      convolve_strip_channels<Grouped, Window, Stride>(line, pixel, channel, line.channels - channel,
                                                       destination);
    }
  }
}

using ConvolveStrips = void (*)(DepthwiseLine line, Range pixels, Destination destination);

ConvolveStrips find_strip_loop(const DepthwiseLine& line) {
  const ImageAxis& across = line.across;
  if (across.dilation != 1 || across.stride > 2) return nullptr;
  if (line.turns > 1) {
    if (across.window != 3) return nullptr;
    return across.stride == 1 ? convolve_strips<true, 3, 1> : convolve_strips<true, 3, 2>;
  }
  if (across.window == 3)
    return across.stride == 1 ? convolve_strips<false, 3, 1> : convolve_strips<false, 3, 2>;
  if (across.window == 5)
    return across.stride == 1 ? convolve_strips<false, 5, 1> : convolve_strips<false, 5, 2>;
  return across.window == 7 && across.stride == 1 ? convolve_strips<false, 7, 1> : nullptr;
}

void convolve_line(const DepthwiseLine& line, Range pixels, const Destination& destination) {
  const ImageAxis& across = line.across;
  const ConvolveStrips strip_loop = find_strip_loop(line);
  const auto pixel_loop = line.turns > 1 ? convolve_pixel<true> : convolve_pixel<false>;
  // A strip may overhang the image by up to half a window.
  const int64_t middle = across.window / 2;
  // A last strip that repeats some pixels is cheaper than two single ones.
  const bool may_repeat = destination.addend != destination.output;
  int64_t strips_end = pixels.end;
  while (strips_end > pixels.first && across.source(strips_end - 1, middle) >= across.input) --strips_end;
  for (int64_t pixel = pixels.first; pixel < pixels.end;) {
    const int64_t first =
        may_repeat && pixel + 1 < strips_end ? std::min(pixel, strips_end - strip_pixels) : pixel;
    const int64_t strips = (strips_end - first) / strip_pixels;
    if (strip_loop != nullptr && strips > 0 && first >= pixels.first && across.source(first, middle) >= 0) {
      pixel = first + strips * strip_pixels;
      strip_loop(line, {first, pixel}, destination);
    } else {
      pixel_loop(line, pixel++, destination);
    }
  }
  activate_stored(destination.at(pixels.first, 0), pixels.size(), line.channels);
}

DepthwiseLeaf depthwise_leaf() {
  return {lanes, convolve_line};
}

}  // namespace
}  // namespace graphmill::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphmill::vector {

HWY_EXPORT(depthwise_leaf);

DepthwiseLeaf best_depthwise_leaf() {
  return HWY_DYNAMIC_DISPATCH(depthwise_leaf)();
}

}  // namespace graphmill::vector
#endif
