// The vector kernel for Resize.
#include "ops/image/resize.h"

#include "engines/twin.h"

namespace graphmill {
namespace {

TEST(ResizeKernel, MatchesThePlainKernelOnAnyAxes) {
  Random random(1);
  for (int round = 0; round < 150; ++round) {
    const int rank = static_cast<int>(random.integer(1, 5));
    const Tensor x = random.floats(random.shape(rank, round % 10 == 0 ? 10000 : 500));
    std::vector<double> scales(rank, 1);
    for (int changed = 0; changed < 2; ++changed)
      scales[random.integer(0, rank - 1)] = random.pick({0.6, 1.1, 2.0, 2.5});
    const ResizeAttributes attributes{
        .interpolation = random.pick({Interpolation::nearest, Interpolation::linear, Interpolation::cubic}),
        .coordinates =
            random.pick({Coordinates::half_pixel, Coordinates::align_corners, Coordinates::asymmetric})};
    EXPECT_TRUE(matches_twin("resize", ops::resize,
                             {round % 3 == 0 ? random.with_special_values(x, 100) : x,
                              as_constant(Tensor::from_doubles(ElementType::float32, {rank}, scales))},
                             attributes));
  }
}

}  // namespace
}  // namespace graphmill
