// Softmax, the normalisation layers and Rotary, beyond the float32 rows of axis_kernels_test.cpp.
#include "ops/nn/normalisation.h"

#include "engines/twin.h"
#include "ops/nn/rotary.h"

namespace graphmill {
namespace {

ElementType type_for_round(int round) {
  return round % 4 == 1 ? ElementType::float64 : ElementType::float32;
}

Tolerance norm_tolerance(ElementType type) {
  return type == ElementType::float64 ? Tolerance{1e-13, 1e-13} : Tolerance{1e-6, 1e-6};
}

Tensor input_for_round(Random& random, int round, int rank) {
  const Tensor x = random.floats(random.shape(rank, round % 10 == 0 ? 100000 : 3000));
  return (round % 3 == 0 ? random.with_special_values(x, 300) : x).converted(type_for_round(round));
}

TEST(VectorNormalisation, NormsMatchOverAnyNeighbouringAxes) {
  Random random(1);
  for (int round = 0; round < 240; ++round) {
    const int rank = random.integer(1, 4);
    const int begin = random.integer(0, rank - 1);
    const int end = random.integer(begin + 1, rank);
    const Tensor x = input_for_round(random, round, rank);
    const auto parameter = [&]() -> TwinInput {
      if (random.integer(0, 3) == 0) return {};
      Shape sizes = x.shape;
      for (int outer = 0; outer < begin; ++outer) sizes[outer] = random.coin() ? 1 : sizes[outer];
      if (random.coin()) std::fill(sizes.begin() + begin, sizes.begin() + end, 1);
      if (random.coin()) std::fill(sizes.begin() + end, sizes.end(), 1);
      sizes.erase(sizes.begin(), sizes.begin() + random.integer(0, begin));
      return random.floats(sizes).converted(x.type);
    };
    EXPECT_TRUE(matches_twin(
        "normalisation", random.coin() ? ops::layer_norm : ops::rms_norm, {x, parameter(), parameter()},
        LayerNormAttributes{.axis = begin, .kept_axes = rank - end}, norm_tolerance(x.type)));
  }
}

TEST(VectorNormalisation, NormsSurviveLargeMeansAndSquaresBeyondFloat32) {
  Random random(2);
  for (const int64_t kept_axes : {0, 1}) {
    const LayerNormAttributes attributes = {.axis = 1, .epsilon = 0, .kept_axes = kept_axes};
    for (const Op* op : {&ops::layer_norm, &ops::rms_norm}) {
      for (const auto& [lowest, highest] : {std::pair{1e5F, 1e5F + 1},
                                            {1e7F, 1e7F + 2},
                                            {0, 1e-40F},
                                            {0, 1e-20F},
                                            {0, 1e20F},
                                            {-3e37F, 3e38F}}) {
        EXPECT_TRUE(matches_twin("normalisation", *op, {random.floats({2, 600, 19}, lowest, highest)},
                                 attributes, {1e-6, 1e-6}));
      }
    }
  }
}

TEST(VectorNormalisation, LocalResponseMatches) {
  Random random(3);
  for (int round = 0; round < 60; ++round) {
    const Tensor x = input_for_round(random, round, random.integer(2, 4));
    const LocalResponseNormAttributes attributes = {.size = random.integer(1, 6),
                                                    .alpha = random.pick({1e-4F, 2.0F, 1e9F}),
                                                    .beta = random.pick({0.75F, 0.5F, 3.0F}),
                                                    .bias = random.pick({1.0F, 0.01F})};
    EXPECT_TRUE(matches_twin("normalisation", ops::local_response_norm, {x}, attributes,
                             {4 * norm_tolerance(x.type).relative, 0}));
  }
  EXPECT_TRUE(matches_twin("normalisation", ops::local_response_norm, {random.floats({1, 4, 20}, 0, 1e25F)},
                           LocalResponseNormAttributes{.size = 3}, {1e-6, 0}));
}

TEST(VectorNormalisation, BatchNormAndSoftmaxMatchInFloat64) {
  Random random(4);
  for (int round = 1; round < 200; round += 4) {
    const Tensor x = input_for_round(random, round, 3);
    const int64_t axis = random.integer(0, 2);
    EXPECT_TRUE(
        matches_twin("softmax", ops::softmax, {x}, SoftmaxAttributes{axis, random.coin()}, {1e-14, 0}));
    const auto by_channel = [&] { return random.floats({x.shape[axis]}, 0.1F, 2).converted(x.type); };
    EXPECT_TRUE(matches_twin("normalisation", ops::batch_norm,
                             {x, by_channel(), by_channel(), by_channel(), by_channel()},
                             NormAttributes{axis}, {1e-14, 1e-14}));
  }
}

TEST(VectorRotary, MatchesForEveryPairingAndTable) {
  Random random(5);
  for (int round = 0; round < 120; ++round) {
    const int64_t pairs = random.pick({1, 3, 8, 16, 20, 32, 64});
    const int64_t unturned = random.pick({0, 0, 1, 16});
    const RotaryAttributes attributes = {
        .rotated = unturned > 0 ? 2 * pairs : 0, .interleaved = random.coin(), .full_tables = random.coin()};
    Shape shape = random.shape(random.integer(0, 3), round % 10 == 0 ? 2000 : 60);
    const auto table = [&] {
      Shape sizes(shape.begin() + random.integer(0, shape.size()), shape.end());
      for (int64_t& size : sizes) size = random.coin() ? 1 : size;
      sizes.push_back(attributes.full_tables ? 2 * pairs : pairs);
      return random.floats(sizes);
    };
    const Tensor cosines = table();
    const Tensor sines = table();
    shape.push_back((2 * pairs) + unturned);
    EXPECT_TRUE(matches_twin("normalisation", ops::rotary,
                             {random.with_special_values(random.floats(shape), 100), cosines, sines},
                             attributes, exact));
  }
}

}  // namespace
}  // namespace graphmill
