#include "engines/twin.h"
#include "ops/linalg/matmul.h"
#include "ops/quantised/integer_matmul.h"

namespace graphmill {
namespace {

Tensor any_of_type(Random& random, ElementType type, const Shape& shape) {
  if (is_float(type)) return random.floats(shape).converted(type);
  const Tensor tensor = Tensor::uninitialised(type, shape);
  for (size_t index = 0; index < tensor.bytes(); ++index)
    tensor.as<uint8_t>()[index] = random.integer(0, 255);
  return tensor;
}

struct ProductShape {
  Shape left_batch;
  Shape right_batch;
  int64_t rows;
  int64_t depth;
  int64_t columns;

  Shape left(bool is_transposed) const { return with(left_batch, rows, depth, is_transposed); }
  Shape right(bool is_transposed) const { return with(right_batch, depth, columns, is_transposed); }
  static Shape with(Shape batch, int64_t first, int64_t second, bool is_transposed) {
    batch.insert(batch.end(), {is_transposed ? second : first, is_transposed ? first : second});
    return batch;
  }
};

std::vector<ProductShape> product_shapes(Random& random) {
  std::vector<ProductShape> shapes = {
      {{}, {}, 150, 300, 70},  {{}, {}, 1, 700, 530},  {{}, {}, 5, 70, 300},      {{}, {}, 1300, 200, 1},
      {{}, {}, 700, 130, 3},   {{}, {}, 1, 1000, 1},   {{900}, {900}, 4, 4, 4},   {{40}, {40}, 20, 32, 32},
      {{3}, {}, 50, 9, 1},     {{}, {3}, 9, 40, 1},    {{2, 1}, {3}, 10, 16, 16}, {{2}, {2}, 3, 0, 5},
      {{}, {}, 131, 128, 130}, {{60}, {60}, 33, 64, 1}};
  for (int trial = 0; trial < 30; ++trial) {
    const int64_t columns = random.integer(1, random.coin() ? 5 : 80);
    shapes.push_back({random.pick<Shape>({{}, {2}, {3, 1}}), random.pick<Shape>({{}, {1}, {2}}),
                      random.integer(1, 20), random.integer(1, 40), columns});
  }
  return shapes;
}

TEST(FedProducts, MatchTheirTwinInEveryTypeAndLayout) {
  Random random(1);
  for (const ProductShape& shape : product_shapes(random)) {
    for (const ElementType type :
         {ElementType::float32, ElementType::float64, ElementType::int32, ElementType::int64}) {
      for (int trial = 0; trial < 2; ++trial) {
        const MatMulAttributes layout{.transpose_left = trial == 1, .transpose_right = random.coin()};
        const double error = type == ElementType::float32 ? 1e-4 : is_float(type) ? 1e-12 : 0;
        EXPECT_TRUE(matches_twin("gemm", ops::mat_mul,
                                 {any_of_type(random, type, shape.left(layout.transpose_left)),
                                  any_of_type(random, type, shape.right(layout.transpose_right))},
                                 layout, {0, error}));
      }
    }
  }
}

TEST(FedProducts, KeepSpecialValuesInFloat64) {
  Random random(2);
  for (const int64_t columns : {1, 7, 45}) {
    const auto special = [&](const Shape& shape) {
      return random.with_special_values(random.floats(shape), 60).converted(ElementType::float64);
    };
    EXPECT_TRUE(matches_twin("gemm", ops::mat_mul, {special({13, 11}), special({11, columns})},
                             MatMulAttributes{}, {0, 1e-12}));
  }
}

TEST(FedProducts, FewColumnsGetTheirEpilogue) {
  Random random(3);
  for (int64_t columns = 1; columns <= 4; ++columns) {
    for (const Activation& activation : {Activation{ActivationKind::clip, -1, 1}, {ActivationKind::tanh}}) {
      EXPECT_TRUE(matches_twin("gemm", ops::dense,
                               {random.floats({37, 21}), as_constant(random.floats({21, columns})),
                                random.floats({columns}), random.floats({37, columns})},
                               DenseAttributes{.activation = activation}));
    }
  }
}

TEST(FedProducts, BytesGiveExactSums) {
  Random random(4);
  for (const ProductShape& shape : product_shapes(random)) {
    const ElementType left = random.pick({ElementType::int8, ElementType::uint8});
    const ElementType right = random.pick({ElementType::int8, ElementType::uint8});
    EXPECT_TRUE(matches_twin(
        "integer-gemm", ops::integer_mat_mul,
        {any_of_type(random, left, shape.left(false)), any_of_type(random, right, shape.right(false)),
         any_of_type(random, left, {}), any_of_type(random, right, {random.coin() ? 1 : shape.columns})},
        {}, exact));
  }
}

}  // namespace
}  // namespace graphmill
