#include "engines/twin.h"
#include "ops/shape/shape.h"
#include "ops/state/random.h"

namespace graphmill {
namespace {

std::vector<TwinInput> stream_of(int64_t count, int64_t key, int64_t counter_low) {
  return {as_constant(Tensor::from_integers(ElementType::int64, {1}, {count})),
          Tensor::from_integers(ElementType::uint64, {1}, {key}),
          Tensor::from_integers(ElementType::uint64, {2}, {counter_low, 0xffffffff})};
}

TEST(RandomNumbers, FloatsKeepTheirBitsAlsoWhereTheCounterCarries) {
  for (const Distribution distribution :
       {Distribution::uniform, Distribution::normal, Distribution::truncated_normal}) {
    for (const int64_t count : {0, 1, 3, 17, 1024, 2051}) {
      for (const int64_t counter : {int64_t{0}, int64_t{0xfffffffd}, int64_t{-3}})
        ASSERT_TRUE(matches_twin("random", ops::random, stream_of(count, -count, counter),
                                 RandomAttributes{distribution}, exact));
    }
    // Enough to meet numbers that lie between two floats, and groups that need a third block.
    ASSERT_TRUE(matches_twin("random", ops::random, stream_of(1'000'001, 5, 9),
                             RandomAttributes{distribution}, exact));
  }
}

TEST(RandomNumbers, IntegersKeepTheirBits) {
  for (const ElementType type : {ElementType::int32, ElementType::int64}) {
    const RandomAttributes attributes{.element = type};
    const int64_t most = type == ElementType::int32 ? INT32_MAX : INT64_MAX;
    for (const int64_t count : {1, 7, 30001}) {
      ASSERT_TRUE(matches_twin("random", ops::random, stream_of(count, 1, -2), attributes, exact));
      for (const auto& [low, high] : {std::pair<int64_t, int64_t>{-5, 1000}, {3, 4}, {-most - 1, most}}) {
        std::vector<TwinInput> inputs = stream_of(count, 2, 0);
        for (const int64_t bound : {low, high}) inputs.emplace_back(Tensor::from_integers(type, {}, {bound}));
        ASSERT_TRUE(matches_twin("random", ops::random, inputs, attributes, exact));
      }
    }
  }
}

TEST(RandomNumbers, PickTheSameClasses) {
  Random random(1);
  for (const int64_t classes : {1, 2, 19, 3000}) {
    const Tensor logits = random.with_special_values(random.floats({7, classes}, -9, 9), 5);
    const Tensor draws = random.floats({7, 50}, 0, 1).converted(ElementType::float64);
    ASSERT_TRUE(matches_twin("random", ops::pick_classes, {logits, draws}, {}, exact));
  }
}

TEST(Range, CountsInBothDirections) {
  for (const ElementType type : {ElementType::int32, ElementType::int64}) {
    const auto number = [&](int64_t value) { return as_constant(Tensor::from_integers(type, {}, {value})); };
    for (const auto& [start, limit, step] :
         {std::array<int64_t, 3>{0, 0, 1}, {-3, 16, 1}, {9, -400'000, -7}, {INT32_MIN, INT32_MAX, 1 << 26}})
      ASSERT_TRUE(matches_twin("range", ops::range, {number(start), number(limit), number(step)}, {}, exact));
  }
}

}  // namespace
}  // namespace graphmill
