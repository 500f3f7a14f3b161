#include <cmath>

#include "ops/signal/complex.h"
#include "twin.h"

namespace graphmill {
namespace {

TwinInput integer_constant(int64_t value) {
  return as_constant(Tensor::from_integers(ElementType::int64, {1}, {value}));
}

Tensor as_complex(Tensor pairs) {
  pairs.type = ElementType::complex64;
  pairs.shape.pop_back();
  return pairs;
}

// Errors grow with the norm of a line, which is about the root of its length.
Tolerance fft_tolerance(int64_t length, double epsilon = 2e-6) {
  return {.absolute = epsilon * std::sqrt(static_cast<double>(length))};
}

// All forms of PairFourier over the middle axis.
void expect_pair_transforms_match(Random& random, int64_t outer, int64_t given, int64_t inner, int64_t length,
                                  ElementType type) {
  for (const bool inverse : {false, true}) {
    for (const bool real_signal : {false, true}) {
      const int64_t parts = real_signal ? (inverse ? 2 : 1) : random.integer(1, 2);
      const Tensor x = random.floats({outer, given, inner, parts}).converted(type);
      const Tensor points = Tensor::from_integers(ElementType::int64, {1}, {length});
      EXPECT_TRUE(matches_twin("fft", ops::pair_fourier, {x, integer_constant(random.pick({1, -3})), points},
                               FourierAttributes{.inverse = inverse, .real_signal = real_signal},
                               fft_tolerance(length, type == ElementType::float32 ? 2e-6 : 2e-14)))
          << to_string(x.shape) << " at length " << length << ", inverse " << inverse << ", real "
          << real_signal;
    }
  }
}

TEST(Fft, TakesEveryShortLength) {
  Random random(1);
  for (int64_t length = 1; length <= 110; ++length) {
    expect_pair_transforms_match(random, random.integer(1, 35), length, 1, length, ElementType::float32);
    expect_pair_transforms_match(random, random.integer(1, 10), length, 1, length, ElementType::float64);
  }
}

TEST(Fft, TakesLongLinesAloneOrInGroups) {
  Random random(2);
  for (const int64_t length : {400, 512, 1009, 1155, 2018, 4096}) {
    for (const int64_t lines : {1, 3, 37}) {
      expect_pair_transforms_match(random, lines, length, 1, length,
                                   random.pick({ElementType::float32, ElementType::float64}));
    }
  }
}

TEST(Fft, CutsOrPadsLinesAlongAnyAxis) {
  Random random(3);
  for (int trial = 0; trial < 60; ++trial) {
    expect_pair_transforms_match(random, random.integer(0, 3), random.integer(0, 40),
                                 random.pick({1, 2, 5, 16, 21, 48}), random.integer(0, 40),
                                 random.pick({ElementType::float32, ElementType::float64}));
  }
}

TEST(Fft, TakesComplexTensors) {
  Random random(4);
  for (const int64_t axis : {0, -1}) {
    const Tensor spectrum = as_complex(random.floats({20, 18, 2}));
    for (const bool inverse : {false, true}) {
      EXPECT_TRUE(matches_twin("fft", ops::fourier, {spectrum},
                               FourierAttributes{.axis = axis, .inverse = inverse}, fft_tolerance(20)));
      for (const int64_t length : {17, 18}) {
        EXPECT_TRUE(matches_twin(
            "fft", ops::fourier, {inverse ? spectrum : random.floats({20, 18}), integer_constant(length)},
            FourierAttributes{.axis = axis, .inverse = inverse, .real_signal = true}, fft_tolerance(20)));
      }
    }
  }
}

TEST(Fft, PutsInfinitiesAndNanWhereThePlainKernelDoes) {
  Random random(5);
  const FourierAttributes one_sided = {.real_signal = true};
  const Tensor special = random.with_special_values(random.floats({40, 12, 1}), 50);
  EXPECT_TRUE(matches_twin("fft", ops::pair_fourier, {special, integer_constant(1)}, one_sided));
  // The sum overflows, but the mean does not.
  const Tensor large = Tensor::from_doubles(ElementType::float32, {1, 2, 1}, {3e38, 3e38});
  EXPECT_TRUE(matches_twin("fft", ops::pair_fourier, {large, integer_constant(1)},
                           FourierAttributes{.inverse = true}));
}

TEST(Magnitude, NeitherOverflowsNorVanishes) {
  Random random(6);
  for (const int64_t count : {0, 1, 23, 40'001}) {
    for (const float largest : {1e-40F, 1.0F, 1e38F}) {
      const Tensor pairs = random.with_special_values(random.floats({count, 2}, -largest, largest), 20);
      EXPECT_TRUE(matches_twin("magnitude", ops::magnitude, {as_complex(pairs)}, {}, exact));
    }
  }
}

}  // namespace
}  // namespace graphmill
