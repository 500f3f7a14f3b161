#include "engines/vector/convolution/winograd_transforms.h"

#include "engines/vector/convolution/outliers.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/vector/convolution/winograd_transforms.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "engines/vector/loops-inl.h"
#include "engines/vector/matrix/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE {
namespace {

constexpr float near = winograd_near_point;
constexpr float far = winograd_far_point;

HWY_INLINE Vector add_scaled(Vector base, float factor, Vector value) {
  return hn::MulAdd(hn::Set(Floats(), factor), value, base);
}

HWY_INLINE Vector subtract_scaled(Vector base, float factor, Vector value) {
  return hn::NegMulAdd(hn::Set(Floats(), factor), value, base);
}

// For each point, the inputs are weighted by the coefficients of the polynomial whose roots are the others.
HWY_INLINE void forward_line(const Vector (&in)[4], Vector (&out)[4]) {
  out[0] = hn::Sub(in[2], in[0]);
  out[1] = hn::Add(in[2], in[1]);
  out[2] = hn::Sub(in[2], in[1]);
  out[3] = hn::Sub(in[3], in[1]);
}

HWY_INLINE void forward_line(const Vector (&in)[6], Vector (&out)[6]) {
  constexpr float sum = near * near + far * far;
  constexpr float product = near * near * far * far;
  const Vector near_even = subtract_scaled(in[4], far * far, in[2]);
  const Vector near_odd = subtract_scaled(in[3], far * far, in[1]);
  const Vector far_even = subtract_scaled(in[4], near * near, in[2]);
  const Vector far_odd = subtract_scaled(in[3], near * near, in[1]);
  out[0] = add_scaled(subtract_scaled(in[4], sum, in[2]), product, in[0]);
  out[1] = add_scaled(near_even, near, near_odd);
  out[2] = subtract_scaled(near_even, near, near_odd);
  out[3] = add_scaled(far_even, far, far_odd);
  out[4] = subtract_scaled(far_even, far, far_odd);
  out[5] = add_scaled(subtract_scaled(in[5], sum, in[3]), product, in[1]);
}

HWY_INLINE void forward_line(const Vector (&in)[8], Vector (&out)[8]) {
  constexpr auto& points = line_winograd_points;
  constexpr float squares[] = {points[1] * points[1], points[3] * points[3], points[5] * points[5]};
  GRAPHMILL_UNROLL for (int pair = 0; pair < 3; ++pair) {
    const float sum = squares[(pair + 1) % 3] + squares[(pair + 2) % 3];
    const float product = squares[(pair + 1) % 3] * squares[(pair + 2) % 3];
    const Vector even = add_scaled(subtract_scaled(in[6], sum, in[4]), product, in[2]);
    const Vector odd = add_scaled(subtract_scaled(in[5], sum, in[3]), product, in[1]);
    out[2 * pair + 1] = add_scaled(even, points[2 * pair + 1], odd);
    out[2 * pair + 2] = add_scaled(even, points[2 * pair + 2], odd);
  }
  // Since the points are each other's reciprocals, these coefficients are the same from both ends.
  constexpr float sum = squares[0] + squares[1] + squares[2];
  out[0] = add_scaled(hn::Sub(in[6], in[0]), sum, hn::Sub(in[2], in[4]));
  out[7] = add_scaled(hn::Sub(in[7], in[1]), sum, hn::Sub(in[3], in[5]));
}

// Output i weights each point's product by the point's i-th power. The point 0 also gets its scale here, and
// not in the filters, so that their transform's corners are their own corners.
HWY_INLINE void backward_line(const Vector (&in)[4], Vector (&out)[2]) {
  out[0] = hn::Sub(hn::Add(in[1], in[2]), in[0]);
  out[1] = hn::Add(hn::Sub(in[1], in[2]), in[3]);
}

HWY_INLINE void backward_line(const Vector (&in)[6], Vector (&out)[4]) {
  const Floats d;
  const Vector near_even = hn::Add(in[1], in[2]);
  const Vector near_odd = hn::Sub(in[1], in[2]);
  const Vector far_even = hn::Add(in[3], in[4]);
  const Vector far_odd = hn::Sub(in[3], in[4]);
  out[0] = add_scaled(hn::Add(near_even, far_even), 1 / (near * near * far * far), in[0]);
  out[1] = add_scaled(hn::Mul(hn::Set(d, near), near_odd), far, far_odd);
  out[2] = add_scaled(hn::Mul(hn::Set(d, near * near), near_even), far * far, far_even);
  out[3] = add_scaled(add_scaled(in[5], near * near * near, near_odd), far * far * far, far_odd);
}

// The inner pixels of a patch form cells, and every window holds a whole cell. So if each cell has a fair
// share of the energy, there is no outlier.
template <int Height, int Width>
struct Cells {
  static constexpr int side = Width == 4 ? 1 : 2;
  static constexpr int across = (Width - 2) / side;
  static constexpr int count = Height == 1 ? across : across * across;

  // The pixels of the rim give `count`.
  static constexpr int of(int row, int column) {
    if (column == 0 || column == Width - 1) return count;
    if (Height == 1) return (column - 1) / side;
    if (row == 0 || row + 1 == Height) return count;
    return (row - 1) / side * across + (column - 1) / side;
  }
};

// Also adds to the energies of the cells and the rim.
template <int Height, int Width, int Parts>
HWY_INLINE void forward_vector(const WinogradPatch& patch, int64_t channel, int64_t count, Vector importance,
                               Vector (&energies)[Parts], float* transformed, int64_t stride) {
  const Floats d;
  Vector squares[Parts];
  GRAPHMILL_UNROLL for (int part = 0; part < Parts; ++part) squares[part] = hn::Zero(d);
  Tile<Height, Width> rows;
  GRAPHMILL_UNROLL for (int row = 0; row < Height; ++row) {
    Vector line[Width];
    GRAPHMILL_UNROLL for (int column = 0; column < Width; ++column) {
      line[column] = load_up_to(d, patch[row * Width + column] + channel, count);
      Vector& sum = squares[Cells<Height, Width>::of(row, column)];
      sum = hn::MulAdd(line[column], line[column], sum);
    }
    forward_line(line, rows[row]);
  }
  GRAPHMILL_UNROLL for (int part = 0; part < Parts; ++part) {
    energies[part] = hn::MulAdd(squares[part], importance, energies[part]);
  }
  GRAPHMILL_UNROLL for (int column = 0; column < Width; ++column) {
    Vector result[Height];
    if constexpr (Height == 1) {
      result[0] = rows[0][column];
    } else {
      Vector line[Height];
      GRAPHMILL_UNROLL for (int row = 0; row < Height; ++row) line[row] = rows[row][column];
      forward_line(line, result);
    }
    GRAPHMILL_UNROLL for (int row = 0; row < Height; ++row) {
      hn::StoreU(result[row], d, transformed + (row * Width + column) * stride + channel);
    }
  }
}

template <int Height, int Width>
bool forward(const WinogradPatch& patch, std::span<const float> importance, float* transformed,
             int64_t stride) {
  const Floats d;
  constexpr int cells = Cells<Height, Width>::count;
  Vector energies[cells + 1];
  GRAPHMILL_UNROLL for (int part = 0; part <= cells; ++part) energies[part] = hn::Zero(d);
  for_each_vector(std::ssize(importance), [&](int64_t channel, int64_t count) GRAPHMILL_LOOP_BODY {
    forward_vector<Height, Width>(patch, channel, count, hn::LoadU(d, importance.data() + channel), energies,
                                  transformed, stride);
  });
  float whole = SumFold::across(energies[cells]);
  float minimum = infinity;
  GRAPHMILL_UNROLL for (int cell = 0; cell < cells; ++cell) {
    const float energy = SumFold::across(energies[cell]);
    whole += energy;
    minimum = std::min(minimum, energy);
  }
  return is_fair_share(minimum, whole);
}

template <int Side>
HWY_INLINE void backward_vector(const float* transformed, int64_t stride, int64_t count, int64_t height,
                                int64_t width, int64_t image_width, const Destination& destination) {
  constexpr int tile = Side - 2;
  Tile<Side, tile> columns;
  GRAPHMILL_UNROLL for (int column = 0; column < Side; ++column) {
    Vector line[Side];
    GRAPHMILL_UNROLL for (int row = 0; row < Side; ++row) {
      line[row] = load_up_to(Floats(), transformed + (row * Side + column) * stride, count);
    }
    backward_line(line, columns[column]);
  }
  Tile<1, 1> bias;
  start_tile<1, 1>(destination.bias, count, bias);
  GRAPHMILL_UNROLL for (int row = 0; row < tile; ++row) {
    if (row >= height) break;
    Vector line[Side];
    Vector result[tile];
    GRAPHMILL_UNROLL for (int column = 0; column < Side; ++column) line[column] = columns[column][row];
    backward_line(line, result);
    GRAPHMILL_UNROLL for (int column = 0; column < tile; ++column) {
      if (column >= width) break;
      Tile<1, 1> sum = {{hn::Add(result[column], bias[0][0])}};
      finish_tile<1, 1>(sum, count, destination.at(row * image_width + column, 0));
    }
  }
}

template <int Side>
void backward(const float* transformed, int64_t stride, int64_t channels, int64_t height, int64_t width,
              int64_t image_width, const Destination& destination) {
  const Destination target = destination;
  int64_t channel = 0;
  for (; channel + lanes <= channels; channel += lanes) {
    backward_vector<Side>(transformed + channel, stride, lanes, height, width, image_width,
                          target.at(0, channel));
  }
  if (channel < channels) {
    backward_vector<Side>(transformed + channel, stride, channels - channel, height, width, image_width,
                          target.at(0, channel));
  }
  for (int64_t row = 0; row < height; ++row)
    activate_stored(target.at(row * image_width, 0), width, channels);
}

WinogradTransforms winograd_transforms(int tile) {
  if (tile == 2) return {forward<4, 4>, backward<4>};
  return {forward<6, 6>, backward<6>};
}

ForwardTransform line_winograd_transform() {
  return forward<1, 8>;
}

}  // namespace
}  // namespace graphmill::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphmill::vector {

HWY_EXPORT(winograd_transforms);
HWY_EXPORT(line_winograd_transform);

WinogradTransforms best_winograd_transforms(int tile) {
  return HWY_DYNAMIC_DISPATCH(winograd_transforms)(tile);
}

ForwardTransform best_line_winograd_transform() {
  return HWY_DYNAMIC_DISPATCH(line_winograd_transform)();
}

}  // namespace graphmill::vector
#endif
