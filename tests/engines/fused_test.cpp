#include "ops/elementwise/fused.h"

#include <numeric>

#include "engines/twin.h"
#include "ops/elementwise/activation.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/linalg/matmul.h"
#include "ops/nn/conv_chain.h"
#include "ops/quantised/integer_matmul.h"
#include "ops/quantised/quantisation.h"
#include "ops/reduction/reduction.h"
#include "ops/shape/movement.h"

namespace graphmill {
namespace {

// A Fused node in the making.
class RegionUnderTest {
 public:
  Value* input(TwinInput given) {
    const Tensor& tensor = inputs_.emplace_back(std::move(given)).tensor.value();
    return &body_.add_input("", {tensor.type, dims_of(tensor.shape)});
  }
  Value* constant(Tensor tensor) { return &body_.add_constant(std::move(tensor)); }
  Value* number(double value, ElementType type = ElementType::float32) {
    return constant(Tensor::from_doubles(type, {}, {value}));
  }
  Value* list(const std::vector<int64_t>& values) {
    return constant(Tensor::from_integers(ElementType::int64, {std::ssize(values)}, values));
  }
  Value* add(const Op& op, std::vector<Value*> inputs, Attributes attributes = {}) {
    return &body_.add(op, std::move(inputs), std::move(attributes)).output();
  }
  Value* cast(Value* value, ElementType to) { return add(ops::cast, {value}, CastAttributes{to}); }
  void output(Value* value) { body_.add_output("", *value); }

  testing::AssertionResult matches(std::string_view family, Tolerance tolerance) {
    return matches_twin(family, ops::fused, inputs_, attributes(), tolerance);
  }
  bool has_offer(std::string_view family) { return is_offered(family, ops::fused, inputs_, attributes()); }

 private:
  FusedAttributes attributes() { return {.graphs = {std::make_shared<const Graph>(std::move(body_))}}; }

  Graph body_;
  std::vector<TwinInput> inputs_;
};

Shape some_axes_of(const Shape& shape, Random& random) {
  Shape own(shape.begin() + random.integer(0, 1), shape.end());
  for (int64_t& size : own) size = random.coin() ? size : 1;
  return own;
}

Value* transposed_input(RegionUnderTest& region, const Shape& shape, Random& random) {
  const int64_t rank = std::ssize(shape);
  Shape permutation(rank);
  std::iota(permutation.begin(), permutation.end(), 0);
  std::rotate(permutation.begin(), permutation.begin() + random.integer(1, rank - 1), permutation.end());
  if (rank > 2 && random.coin()) std::swap(permutation[0], permutation[1]);
  if (std::ranges::is_sorted(permutation)) std::swap(permutation[0], permutation[1]);
  Shape source(rank);
  for (int axis = 0; axis < rank; ++axis) source[permutation[axis]] = shape[axis];
  return region.add(ops::transpose, {region.input(random.floats(source))}, TransposeAttributes{permutation});
}

Value* sliced_input(RegionUnderTest& region, Shape shape, Random& random) {
  const int64_t axis = random.integer(0, std::ssize(shape) - 1);
  const int64_t start = random.integer(0, 3);
  const int64_t end = start + shape[axis];
  shape[axis] = end + random.integer(1, 3);
  return region.add(ops::slice, {region.input(random.floats(shape)), region.list({start}), region.list({end}),
                                 region.list({axis})});
}

Value* random_operand(RegionUnderTest& region, const Shape& shape, Random& random) {
  switch (random.integer(0, 5)) {
    case 0:
      return region.number(0.75);
    case 1:
      return transposed_input(region, shape, random);
    case 2:
      return sliced_input(region, shape, random);
    case 3:
      return region.input(random.floats(shape));
    default:
      return region.input(random.with_special_values(random.floats(some_axes_of(shape, random)), 40));
  }
}

// Of ops that round exactly, and with values of one, two, four and eight bytes.
Value* random_step(RegionUnderTest& region, Value* last, Value* other, Random& random) {
  switch (random.integer(0, 5)) {
    case 0:
      return region.add(ops::where, {region.add(ops::less, {last, other}), other, last});
    case 1: {
      Value* wide = region.cast(other, ElementType::float64);
      return region.cast(region.add(ops::sub, {region.cast(last, ElementType::float64), wide}),
                         ElementType::float32);
    }
    case 2:
      return region.add(ops::add,
                        {region.cast(region.cast(last, ElementType::float16), ElementType::float32), other});
    default:
      return region.add(*random.pick({&ops::add, &ops::sub, &ops::mul}), {other, last});
  }
}

Shape random_positions(Random& random) {
  return {random.pick({1, 3}), random.pick({1, 2, 21}), random.pick({1, 5, 37}),
          random.pick({1, 3, 16, 130})};
}

TEST(VectorFused, MatchesItsTwinOnBroadcastsViewsTypesAndSeveralOutputs) {
  Random random(1);
  for (int round = 0; round < 120; ++round) {
    const Shape shape =
        round % 6 == 0 ? Shape{random.pick({1, 19}), random.pick({1025, 5000})} : random_positions(random);
    RegionUnderTest region;
    std::vector<Value*> values = {region.input(random.with_special_values(random.floats(shape), 40))};
    for (int64_t left = random.integer(1, 5); left > 0; --left) {
      Value* other = random.integer(0, 3) == 0 ? values[random.integer(0, std::ssize(values) - 1)]
                                               : random_operand(region, shape, random);
      values.push_back(random_step(region, values.back(), other, random));
      if (left == 1 || random.integer(0, 4) == 0) region.output(values.back());
    }
    EXPECT_TRUE(region.matches("elementwise", exact)) << "in round " << round;
  }
}

TEST(VectorFused, EndsInAReductionOverTheLastAxes) {
  Random random(2);
  for (int round = 0; round < 120; ++round) {
    const Shape shape =
        round % 4 == 0 ? Shape{random.pick({1, 19}), random.pick({1025, 40'000})} : random_positions(random);
    RegionUnderTest region;
    Value* terms =
        region.add(ops::mul, {region.input(random.floats(shape)), random_operand(region, shape, random)});
    std::vector<int64_t> axes(random.integer(1, std::ssize(shape)));
    std::iota(axes.begin(), axes.end(), -std::ssize(axes));
    const Reduction reduction =
        random.pick({Reduction::sum, Reduction::mean, Reduction::max, Reduction::min});
    region.output(region.add(ops::reduce, {terms, region.list(axes)},
                             ReduceAttributes{.reduction = reduction, .keep_dims = random.coin()}));
    if (random.coin()) region.output(terms);
    const Tolerance tolerance = {1e-5, reduction == Reduction::sum ? 1e-3 : 1e-6};
    EXPECT_TRUE(region.matches("elementwise", tolerance)) << "in round " << round;
  }
}

TEST(VectorFused, ReducesNoTerms) {
  for (const Reduction reduction : {Reduction::sum, Reduction::mean, Reduction::max, Reduction::min}) {
    RegionUnderTest region;
    Value* terms = region.add(ops::neg, {region.input(Random(3).floats({4, 0}))});
    region.output(
        region.add(ops::reduce, {terms, region.list({1})}, ReduceAttributes{.reduction = reduction}));
    EXPECT_TRUE(region.matches("elementwise", exact));
  }
}

TEST(VectorFused, LooksUpWhatDependsOnOneByte) {
  Random random(4);
  for (const ElementType type : {ElementType::uint8, ElementType::int8}) {
    for (const int64_t count : {1, 63, 3000}) {
      RegionUnderTest region;
      const auto bytes = [&] {
        return region.input(random.floats({count}, 0, 256).converted(ElementType::int32).converted(type));
      };
      const auto real = [&](Value* value) { return region.cast(value, ElementType::float32); };
      Value* x = region.add(ops::mul, {real(bytes()), region.number(0.25)});
      Value* gated =
          region.cast(region.add(ops::floor, {region.add(ops::sqrt, {region.add(ops::abs, {x})})}), type);
      region.output(region.cast(region.add(ops::max, {real(gated), real(bytes())}), type));
      EXPECT_TRUE(region.matches("elementwise", exact));
    }
  }
}

TEST(VectorFused, FailsOnNoByteThatTheInputLacks) {
  RegionUnderTest region;
  Value* x = region.input(Tensor::from_integers(ElementType::uint8, {3}, {1, 7, 200}));
  Value* quotient = region.add(ops::div, {region.number(100, ElementType::uint8), x});
  region.output(region.add(ops::mul, {quotient, x}));
  EXPECT_TRUE(region.matches("elementwise", exact));
}

TEST(VectorFused, HasNoOfferWhereOutputsDifferInShape) {
  Random random(5);
  RegionUnderTest region;
  Value* row = region.add(ops::neg, {region.input(random.floats({4}))});
  region.output(region.add(ops::add, {row, region.input(random.floats({3, 4}))}));
  region.output(row);
  EXPECT_FALSE(region.has_offer("elementwise"));
}

// Smooth, since the head's sums differ from their twins by rounding.
void add_tail(RegionUnderTest& region, Value* head, Random& random) {
  const Shape shape = head->type().constant_shape().value();
  Value* real = region.cast(head, ElementType::float32);
  Value* scaled = region.add(ops::mul, {real, region.input(random.floats(some_axes_of(shape, random)))});
  Value* other =
      random.coin() ? sliced_input(region, shape, random) : region.input(random.floats({shape.back()}));
  Value* result = region.add(ops::add, {region.add(ops::max, {scaled, real}), other});
  if (random.integer(0, 2) == 0) region.output(scaled);
  region.output(random.integer(0, 2) == 0 ? region.cast(result, ElementType::float64) : result);
}

TEST(VectorEpilogue, FollowsAMatmul) {
  Random random(6);
  for (int round = 0; round < 60; ++round) {
    const int64_t rows = random.pick({1, 5, 70});
    const int64_t depth = random.pick({3, 40, 600});
    const int64_t columns = random.pick({1, 20, 64, 150});
    RegionUnderTest region;
    Value* left = region.input(random.floats({2, rows, depth}));
    if (round % 3 == 0) {
      const Shape right = round % 2 == 0 ? Shape{2, depth, columns} : Shape{depth};
      add_tail(region, region.add(ops::mat_mul, {left, region.input(random.floats(right))}), random);
    } else {
      std::vector<Value*> inputs = {left, region.input(as_constant(random.floats({depth, columns}))),
                                    region.input(random.floats({columns}))};
      if (random.coin()) inputs.push_back(region.input(random.floats({2, rows, columns})));
      const Activation activation =
          usual_activation(random.pick({ActivationKind::tanh, ActivationKind::sigmoid}));
      add_tail(region, region.add(ops::dense, inputs, DenseAttributes{.activation = activation}), random);
    }
    EXPECT_TRUE(region.matches("gemm", {1e-4, 1e-4})) << "in round " << round;
  }
}

ConvAttributes padded_conv(const Shape& weights, int64_t groups) {
  const Shape pads = {weights[2] / 2, weights[3] / 2, weights[2] / 2, weights[3] / 2};
  return {.window = {.pads = pads, .channels_last = true}, .groups = groups};
}

TEST(VectorEpilogue, FollowsEachMethodOfConvolution) {
  struct Layer {
    std::string_view family;
    Shape weights;
    int64_t groups = 1;
  };
  Random random(7);
  for (const Layer& layer : std::vector<Layer>{{"convolution", {70, 16, 1, 1}},
                                               {"convolution", {5, 3, 3, 3}},
                                               {"convolution", {1, 20, 3, 3}},
                                               {"convolution", {24, 6, 3, 3}, 2},
                                               {"depthwise", {20, 1, 3, 3}, 20},
                                               {"depthwise", {3, 1, 7, 7}, 3},
                                               {"winograd", {32, 32, 3, 3}},
                                               {"winograd", {64, 64, 1, 5}}}) {
    for (int round = 0; round < 4; ++round) {
      RegionUnderTest region;
      const Tensor image = random.floats({1, 17, 30, layer.weights[1] * layer.groups});
      // Such a tile is done again by the direct method.
      if (round == 0) image.as<float>()[image.size() / 2] = NAN;
      Value* x = region.input(image);
      Value* weights = region.input(as_constant(random.floats(layer.weights)));
      add_tail(region, region.add(ops::conv, {x, weights}, padded_conv(layer.weights, layer.groups)), random);
      EXPECT_TRUE(region.matches(layer.family, {1e-3, 1e-3})) << "with weights " << to_string(layer.weights);
    }
  }
}

TEST(VectorEpilogue, FollowsAChain) {
  Random random(8);
  for (const int64_t width : {5, 40}) {
    RegionUnderTest region;
    const Shape first = {16, 8, 1, 1};
    const Shape second = {16, 1, 3, 3};
    const ConvChainAttributes chain = {.layers = {{padded_conv(first, 1)}, {padded_conv(second, 16)}}};
    Value* x = region.input(random.floats({2, 30, width, 8}));
    Value* widening = region.input(as_constant(random.floats(first)));
    Value* depthwise = region.input(as_constant(random.floats(second)));
    add_tail(region, region.add(ops::conv_chain, {x, nullptr, widening, nullptr, depthwise}, chain), random);
    EXPECT_TRUE(region.matches("convolution", {1e-4, 1e-4}));
  }
}

TEST(VectorEpilogue, KeepsSubnormalsExact) {
  Random random(9);
  RegionUnderTest region;
  Value* left = region.input(Tensor::from_doubles(ElementType::float32, {2, 1}, {1, 2}));
  Value* weights = region.input(as_constant(Tensor::from_doubles(ElementType::float32, {1, 2}, {1, -3})));
  region.output(region.add(ops::mul, {region.add(ops::dense, {left, weights}), region.number(0x1p-140)}));
  EXPECT_TRUE(region.matches("gemm", exact));
}

}  // namespace
}  // namespace graphmill
