#include "engines/vector/vision/local_response_loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/vector/vision/local_response_loops.cpp"
#include <hwy/foreach_target.h>

#include "engines/vector/loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE {
namespace {

void normalise_each_response(const LocalResponseNormAttributes& attributes, const ResponseTile& tile,
                             float* squares) {
  const Floats d;
  const int64_t size = attributes.size;
  const int64_t columns = tile.columns;
  const float beta = attributes.beta;
  const Vector scale = hn::Set(d, attributes.alpha / static_cast<float>(size));
  const Vector bias = hn::Set(d, attributes.bias);
  // A tile with all the columns is one run, so that even a single column fills vectors.
  const int64_t runs = columns == tile.stride ? 1 : tile.channels;
  const int64_t length = tile.channels * columns / runs;
  float* own_squares = std::fill_n(squares, (size - 1) / 2 * columns, 0.0F);
  std::fill_n(own_squares + (tile.channels * columns), size / 2 * columns, 0.0F);
  for (int64_t run = 0; run < runs; ++run) {
    for_each_vector(length, [&](int64_t index, int64_t width) GRAPHMILL_LOOP_BODY {
      const Vector x = load_up_to(d, tile.x + (run * tile.stride) + index, width);
      store_up_to(hn::Mul(x, x), d, own_squares + (run * length) + index, width);
    });
  }
  for (int64_t run = 0; run < runs; ++run) {
    for_each_vector(length, [&](int64_t index, int64_t width) GRAPHMILL_LOOP_BODY {
      Vector sum = hn::Zero(d);
      for (int64_t tap = 0; tap < size; ++tap)
        sum = hn::Add(sum, load_up_to(d, squares + (run * length) + (tap * columns) + index, width));
      const Vector base = hn::MulAdd(sum, scale, bias);
      Vector divisor = hn::Sqrt(base);
      if (beta == 0.75F) {
        divisor = hn::Mul(divisor, hn::Sqrt(divisor));
      } else if (beta != 0.5F) {
        divisor = exp(d, hn::Mul(log(d, base), hn::Set(d, beta)));
      }
      const int64_t at = (run * tile.stride) + index;
      store_up_to(hn::Div(load_up_to(d, tile.x + at, width), divisor), d, tile.y + at, width);
    });
  }
}

}  // namespace
}  // namespace graphmill::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphmill::vector {

HWY_EXPORT(normalise_each_response);

void normalise_responses(const LocalResponseNormAttributes& attributes, const ResponseTile& tile,
                         float* squares) {
  HWY_DYNAMIC_DISPATCH(normalise_each_response)(attributes, tile, squares);
}

}  // namespace graphmill::vector
#endif
