#include "engines/vector/convolution/depthwise_line.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/vector/convolution/depthwise_line.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "engines/vector/loops-inl.h"
#include "engines/vector/matrix/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE {
namespace {

// Which input each lane reads: its own, the others of its group in turn, or one that several lanes share.
enum class Reading : std::uint8_t { own, in_turn, shared };

// A line that is all padding has no input.
HWY_INLINE const float* from_channel(const DepthwiseLine& line, int64_t channel) {
  return line.input != nullptr ? line.input + channel : nullptr;
}

// The inputs for `count` channels of the output, from `channel` on.
template <Reading Mode>
class ChannelReader {
 public:
  HWY_INLINE ChannelReader(const DepthwiseLine& line, int64_t channel, int64_t count)
      : data_(from_channel(line, channel)),
        pixel_floats_(line.channels),
        count_(count),
        sources_(hn::Iota(Lanes(), 0)) {
    if constexpr (Mode == Reading::shared) {
      const Floats d;
      const int64_t skipped = channel % line.multiplier;
      data_ = from_channel(line, channel / line.multiplier);
      pixel_floats_ = line.channels / line.multiplier;
      count_ = divide_up(skipped + std::min(count, lanes), line.multiplier);
      sources_ = hn::ConvertTo(Lanes(), hn::Div(hn::Iota(d, static_cast<float>(skipped)),
                                                hn::Set(d, static_cast<float>(line.multiplier))));
    }
  }

  HWY_INLINE int64_t pixel_floats() const { return pixel_floats_; }

  HWY_INLINE Vector load(int64_t offset, int64_t turn) const {
    const Vector value = load_up_to(Floats(), data_ + offset, count_);
    if constexpr (Mode == Reading::own) return value;
    const auto sources =
        Mode == Reading::in_turn ? hn::Xor(sources_, hn::Set(Lanes(), static_cast<int32_t>(turn))) : sources_;
    return hn::TableLookupLanes(value, hn::IndicesFromVec(Floats(), sources));
  }

 private:
  using Lanes = hn::RebindToSigned<Floats>;

  const float* data_;
  int64_t pixel_floats_;
  int64_t count_;
  hn::Vec<Lanes> sources_;
};

// A sweep is one turn over one row of the window.
struct Sweep {
  int64_t start;
  int64_t row = 0;
  int64_t turn = 0;
  int64_t index = 0;

  template <Reading Mode>
  HWY_INLINE void advance(const DepthwiseLine& line) {
    ++index;
    if (Mode == Reading::in_turn && ++turn < line.turns) return;
    turn = 0;
    ++row;
    start += line.row_stride;
    if (start >= line.image_floats) start -= line.image_floats;
  }
};

// One pixel, for any window. Each multiplication needs two loads.
template <Reading Mode, int Vectors>
HWY_INLINE void convolve_channels(const DepthwiseLine& line, int64_t pixel, Range taps, int64_t channel,
                                  int64_t last_lanes, const Destination& destination) {
  const Floats d;
  const Destination target = destination.at(pixel, channel);
  const int64_t padded_channels = round_up(line.channels, lanes);
  Tile<1, Vectors> sums;
  start_tile<1, Vectors>(target.bias, last_lanes, sums);
  for (Sweep sweep{line.first_row}; sweep.row < line.rows; sweep.advance<Mode>(line)) {
    for (int64_t tap = taps.first; tap < taps.end; ++tap) {
      const float* weights =
          line.weights + (sweep.index * line.across.window + tap) * padded_channels + channel;
      GRAPHMILL_UNROLL for (int vector = 0; vector < Vectors; ++vector) {
        const ChannelReader<Mode> reader(line, channel + vector * lanes,
                                         vector + 1 < Vectors ? lanes : last_lanes);
        const int64_t offset = sweep.start + line.across.source(pixel, tap) * reader.pixel_floats();
        sums[0][vector] = hn::MulAdd(reader.load(offset, sweep.turn), hn::LoadU(d, weights + vector * lanes),
                                     sums[0][vector]);
      }
    }
  }
  finish_tile<1, Vectors>(sums, last_lanes, target);
}

template <Reading Mode>
void convolve_pixel(const DepthwiseLine& line, int64_t pixel, const Destination& destination) {
  constexpr int vectors = 4;
  const Range taps = line.across.taps_inside(pixel);
  int64_t channel = 0;
  for (; channel + vectors * lanes <= line.channels; channel += vectors * lanes) {
    convolve_channels<Mode, vectors>(line, pixel, taps, channel, lanes, destination);
  }
  for (; channel < line.channels; channel += lanes) {
    convolve_channels<Mode, 1>(line, pixel, taps, channel, line.channels - channel, destination);
  }
}

// Their sums and a row of the widest window's weights fit in sixteen registers.
constexpr int strip_pixels = 7;

// One sweep for a known window. Each input is loaded once for all the pixels that use it.
template <int Window, int Stride, typename Reader>
HWY_INLINE void sweep_known_window(const DepthwiseLine& line, const Reader& reader, const Sweep& sweep,
                                   int64_t first_column, const float* weights, Tile<strip_pixels, 1>& sums) {
  Vector factors[Window];
  GRAPHMILL_UNROLL for (int tap = 0; tap < Window; ++tap) {
    factors[tap] = hn::LoadU(Floats(), weights + tap * round_up(line.channels, lanes));
  }
  int64_t offset = sweep.start + first_column * reader.pixel_floats();
  constexpr int columns = (strip_pixels - 1) * Stride + Window;
  GRAPHMILL_UNROLL for (int column = 0; column < columns; ++column, offset += reader.pixel_floats()) {
    if (column < Window / 2 && first_column + column < 0) continue;
    if (column >= columns - Window / 2 && first_column + column >= line.across.input) continue;
    Vector value = reader.load(offset, sweep.turn);
    keep_in_register(value);
    GRAPHMILL_UNROLL for (int index = 0; index < strip_pixels; ++index) {
      const int tap = column - index * Stride;
      if (tap >= 0 && tap < Window) sums[index][0] = hn::MulAdd(value, factors[tap], sums[index][0]);
    }
  }
}

// One sweep for any window, stride and dilation. Each multiplication needs a load.
template <typename Reader>
HWY_INLINE void sweep_any_window(const DepthwiseLine& line, const Reader& reader, const Sweep& sweep,
                                 int64_t column, const float* weights, Tile<strip_pixels, 1>& sums) {
  const ImageAxis& across = line.across;
  const int64_t step = across.stride * reader.pixel_floats();
  for (int64_t tap = 0; tap < across.window; ++tap, column += across.dilation) {
    const Vector factor = hn::LoadU(Floats(), weights + tap * round_up(line.channels, lanes));
    const int64_t offset = sweep.start + column * reader.pixel_floats();
    const auto add = [&](int index) GRAPHMILL_LOOP_BODY {
      sums[index][0] = hn::MulAdd(reader.load(offset + index * step, sweep.turn), factor, sums[index][0]);
    };
    if (column >= 0 && column + (strip_pixels - 1) * across.stride < across.input) [[likely]] {
      GRAPHMILL_UNROLL for (int index = 0; index < strip_pixels; ++index) add(index);
    } else {
      GRAPHMILL_UNROLL for (int index = 0; index < strip_pixels; ++index) {
        if (across.contains(column + index * across.stride)) add(index);
      }
    }
  }
}

constexpr int any_window = 0;

// A strip of neighbouring pixels. Each sum is taken in the same order as in convolve_pixel.
template <Reading Mode, int Window, int Stride>
HWY_INLINE void convolve_strip_channels(const DepthwiseLine& line, int64_t pixel, int64_t channel,
                                        int64_t count, const Destination& destination) {
  const Destination target = destination.at(pixel, channel);
  const ChannelReader<Mode> reader(line, channel, count);
  const int64_t first_column = line.across.source(pixel, 0);
  const int64_t sweep_floats = line.across.window * round_up(line.channels, lanes);
  Tile<strip_pixels, 1> sums;
  start_tile<strip_pixels, 1>(target.bias, count, sums);
  for (Sweep sweep{line.first_row}; sweep.row < line.rows; sweep.advance<Mode>(line)) {
    const float* weights = line.weights + sweep.index * sweep_floats + channel;
    if constexpr (Window == any_window) {
      sweep_any_window(line, reader, sweep, first_column, weights, sums);
    } else {
      sweep_known_window<Window, Stride>(line, reader, sweep, first_column, weights, sums);
    }
  }
  finish_tile<strip_pixels, 1>(sums, count, target);
}

// The arguments are copies, which the compiler knows that no store can change.
template <Reading Mode, int Window, int Stride>
void convolve_strips(DepthwiseLine line, Range pixels, Destination destination) {
  // Strips go through the channels in an order that the processor does not foresee.
  const int64_t steps = divide_up(line.across.output, strip_pixels) * divide_up(line.channels, lanes);
  const int64_t ahead = line.upcoming.empty() ? 0 : divide_up(std::ssize(line.upcoming), steps * line_floats);
  int64_t fetched = pixels.first / strip_pixels * divide_up(line.channels, lanes) * ahead * line_floats;
  for (int64_t pixel = pixels.first; pixel < pixels.end; pixel += strip_pixels) {
    for_each_vector(line.channels, [&](int64_t channel, int64_t count) GRAPHMILL_LOOP_BODY {
      const int64_t end = std::min<int64_t>(fetched + ahead * line_floats, std::ssize(line.upcoming));
      for (; fetched < end; fetched += line_floats) __builtin_prefetch(&line.upcoming[fetched], 0, 2);
      convolve_strip_channels<Mode, Window, Stride>(line, pixel, channel, count, destination);
    });
  }
}

using ConvolveStrips = void (*)(DepthwiseLine line, Range pixels, Destination destination);

template <Reading Mode>
ConvolveStrips find_strip_loop(const ImageAxis& across) {
  if (across.dilation == 1 && across.stride <= 2) {
    const bool is_dense = across.stride == 1;
    if constexpr (Mode != Reading::shared) {
      if (across.window == 3) return is_dense ? convolve_strips<Mode, 3, 1> : convolve_strips<Mode, 3, 2>;
    }
    if constexpr (Mode == Reading::own) {
      if (across.window == 5) return is_dense ? convolve_strips<Mode, 5, 1> : convolve_strips<Mode, 5, 2>;
      if (across.window == 7 && is_dense) return convolve_strips<Mode, 7, 1>;
    }
  }
  return convolve_strips<Mode, any_window, 0>;
}

template <Reading Mode>
void convolve_pixels(const DepthwiseLine& line, Range pixels, const Destination& destination) {
  const ImageAxis& across = line.across;
  const ConvolveStrips strip_loop = find_strip_loop<Mode>(across);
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
    if (strips > 0 && first >= pixels.first && across.source(first, middle) >= 0) {
      pixel = first + strips * strip_pixels;
      strip_loop(line, {first, pixel}, destination);
    } else {
      convolve_pixel<Mode>(line, pixel++, destination);
    }
  }
}

void convolve_line(const DepthwiseLine& line, Range pixels, const Destination& destination) {
  if (line.turns > 1) {
    convolve_pixels<Reading::in_turn>(line, pixels, destination);
  } else if (line.multiplier > 1) {
    convolve_pixels<Reading::shared>(line, pixels, destination);
  } else {
    convolve_pixels<Reading::own>(line, pixels, destination);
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
