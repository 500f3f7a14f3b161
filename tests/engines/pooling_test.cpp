// Pooling over one to three axes, in both layouts.
#include "engines/typed_inputs.h"
#include "ir/evaluate.h"
#include "ops/nn/patches.h"

namespace graphmill {
namespace {

struct PoolCase {
  PoolAttributes attributes;
  Shape shape;
};

PoolCase random_pool(Random& random, int round, bool channels_last) {
  const int axes = random.integer(1, 3);
  PoolCase pool = {.attributes = {.ceil_mode = random.coin()}, .shape = {random.integer(1, 2)}};
  Window& window = pool.attributes.window;
  window.channels_last = channels_last;
  window.padding = random.pick({Padding::listed, Padding::listed, Padding::same_upper});
  const int64_t longest = (round % 10 == 0 ? 8 : 1) * (axes == 1 ? 200 : 36 / axes / axes);
  for (int axis = 0; axis < axes; ++axis) {
    const int64_t taps = pool.attributes.taps.emplace_back(random.integer(1, axes == 3 ? 3 : 5));
    const int64_t dilation = window.dilations.emplace_back(random.pick({1, 1, 2}));
    window.strides.push_back(random.pick({1, 1, 2, 2, 3, 4, 5}));
    pool.shape.push_back(((taps - 1) * dilation) + random.integer(1, longest));
  }
  for (int side = 0; window.padding == Padding::listed && round % 2 == 0 && side < 2 * axes; ++side)
    window.pads.push_back(random.integer(0, pool.attributes.taps[side % axes] - 1));
  pool.shape.insert(channels_last ? pool.shape.end() : pool.shape.begin() + 1,
                    random.pick({1, 3, 7, axes == 3 ? 17 : 70}));
  return pool;
}

TEST(VectorPools, MatchInBothLayoutsAndEveryType) {
  Random random(1);
  for (int round = 0; round < 150; ++round) {
    auto [attributes, shape] = random_pool(random, round, random.coin());
    attributes.count_padding = random.coin();
    const ElementType type = random.pick({ElementType::float32, ElementType::float32, ElementType::float64,
                                          ElementType::int8, ElementType::uint8});
    const Tensor x = round_values(random, round, type, shape, -100, round % 6 == 0 ? 0 : 100);
    EXPECT_TRUE(matches_twin("pooling", ops::max_pool, {x}, attributes, same_signs));
    EXPECT_TRUE(matches_twin("pooling", ops::max_pool_indices, {x}, attributes, exact));
    if (!is_float(type)) continue;
    EXPECT_TRUE(matches_twin("pooling", ops::average_pool, {x}, attributes, {1e-6, 3e-5}));
    attributes.skips_nan = true;
    if (random.coin()) attributes.floor = 0;
    EXPECT_TRUE(matches_twin("pooling", ops::max_pool, {x}, attributes, same_signs));
  }
}

TEST(VectorPools, MatchWithChannelsFirstWhereAWindowHoldsOnlyPadding) {
  const PoolAttributes attributes{{2, 2}, {.dilations = {3, 3}, .pads = {1, 1, 1, 1}}};
  const Tensor x = Random(2).floats({1, 5, 2, 2});
  for (const Op* op : {&ops::max_pool, &ops::average_pool, &ops::max_pool_indices})
    EXPECT_TRUE(matches_twin("pooling", *op, {x}, attributes, exact));
}

TEST(VectorPools, GradientsMatchOverUpToThreeAxes) {
  Random random(3);
  for (int round = 0; round < 60; ++round) {
    auto [attributes, shape] = random_pool(random, round, true);
    attributes.skips_nan = random.coin();
    const Tensor x = round_values(random, round, ElementType::float32, shape, -1, 1);
    const Tensor gradient = random.floats(evaluate(ops::max_pool, {x}, attributes).shape);
    for (const Op* op : {&ops::max_pool_gradient, &ops::average_pool_gradient})
      EXPECT_TRUE(matches_twin("pooling", *op, {x, gradient}, attributes));
  }
}

}  // namespace
}  // namespace graphmill
