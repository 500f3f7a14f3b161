// The vector kernels that only copy, at sizes that several workers share.
#include "ops/shape/movement.h"

#include "engines/twin.h"
#include "ops/indexing/indexing.h"

namespace graphmill {
namespace {

TwinInput constant_integers(const std::vector<int64_t>& values, ElementType type = ElementType::int64) {
  return as_constant(Tensor::from_integers(type, {std::ssize(values)}, values));
}

TEST(VectorMovement, JoinsAndSplitsOnEveryAxis) {
  Random random(1);
  for (const int64_t axis : {0, 1, 2, -1}) {
    std::vector<TwinInput> parts;
    for (const int64_t size : {33, 0, 1}) {
      Shape shape{2, 41, 23, 47};
      shape[axis < 0 ? 3 : axis] = size;
      parts.emplace_back(random.floats(shape));
    }
    EXPECT_TRUE(matches_twin("movement", ops::concat, parts, AxisAttributes{axis}, exact));
    EXPECT_TRUE(matches_twin("movement", ops::split, {parts[0], constant_integers({2, 0, 31})},
                             SplitAttributes{axis, 3}, exact));
  }
}

TEST(VectorMovement, SlicesInBothDirections) {
  const Tensor x = Random(2).floats({2, 301, 400});
  for (const int64_t step : {1, 2, -1, -3}) {
    const int64_t start = step > 0 ? 3 : -2;
    const int64_t end = step > 0 ? 1000 : 1;
    EXPECT_TRUE(matches_twin("movement", ops::slice,
                             {x, constant_integers({start, 5}), constant_integers({end, -7}),
                              constant_integers({1, 2}), constant_integers({step, 1})},
                             {}, exact));
  }
}

TEST(VectorMovement, ExpandsAnyAxis) {
  Random random(3);
  for (const Shape& shape : std::vector<Shape>{{}, {50}, {60, 1}, {30, 1, 50}, {1, 60, 1}}) {
    EXPECT_TRUE(matches_twin("movement", ops::expand, {random.floats(shape), constant_integers({30, 60, 50})},
                             {}, exact));
  }
}

TEST(VectorMovement, GathersOnEveryAxisFromEitherEnd) {
  Random random(4);
  std::vector<int64_t> indices(101);
  for (int64_t& index : indices) index = random.integer(-25, 24);
  for (const int64_t axis : {0, 1, 2}) {
    for (const ElementType type : {ElementType::int32, ElementType::int64}) {
      EXPECT_TRUE(matches_twin("movement", ops::gather,
                               {random.floats({25, 25, 25}), constant_integers(indices, type)},
                               AxisAttributes{axis}, exact));
    }
  }
}

TEST(VectorMovement, LeavesSmallTensorsToThePlainKernel) {
  const Tensor x = Random(5).floats({4, 4});
  EXPECT_FALSE(is_offered("movement", ops::concat, {x, x}));
}

}  // namespace
}  // namespace graphmill
