#include <cmath>

#include "engines/twin.h"
#include "engines/vector/amx.h"
#include "ops/linalg/matmul.h"
#include "ops/nn/attention.h"
#include "ops/nn/convolution.h"

namespace graphmill {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr Activation relu{ActivationKind::clip, 0, infinity};

Activation random_activation(Random& random) {
  const std::span definitions = activation_definitions();
  const ActivationKind kind = definitions[random.integer(0, std::ssize(definitions) - 1)].kind;
  if (random.integer(0, 2) > 0) return usual_activation(kind);
  return random.pick<Activation>({{}, relu, {.kind = ActivationKind::clip, .alpha = -0.25F, .beta = 0.5F}});
}

// Scaled so that sums of `depth` products stay near 1, and one tolerance suits every depth.
Tensor random_weights(Random& random, const Shape& shape, int64_t depth) {
  const float limit = 2 / std::sqrt(static_cast<float>(depth + 1));
  return random.floats(shape, -limit, limit);
}

TwinInput sometimes(Random& random, const Shape& shape) {
  return random.coin() ? TwinInput(random.floats(shape)) : TwinInput();
}

void check_dense(Random& random, Shape leading, int64_t depth, int64_t columns, bool constant) {
  const DenseAttributes attributes{random.coin(), random_activation(random)};
  const Tensor weights = random_weights(
      random, attributes.transpose_weights ? Shape{columns, depth} : Shape{depth, columns}, depth);
  leading.push_back(depth);
  const Tensor x = random.floats(leading);
  leading.back() = columns;
  EXPECT_TRUE(matches_twin("gemm", ops::dense,
                           {x, constant ? as_constant(weights) : weights, sometimes(random, {columns}),
                            sometimes(random, leading)},
                           attributes));
}

TEST(Gemm, DenseMatchesItsTwinOnRandomShapes) {
  Random random(1);
  for (int trial = 0; trial < 150; ++trial) {
    const Shape leading = random.shape(static_cast<int>(random.integer(0, 2)), 40);
    const int64_t depth = random.integer(0, 40);
    check_dense(random, leading, depth, random.integer(1, 140), trial % 4 != 0);
  }
}

TEST(Gemm, DenseMatchesItsTwinWhenCutIntoSlicesAndTasks) {
  Random random(2);
  for (const bool constant : {true, false}) {
    check_dense(random, {1}, 1100, 300, constant);
    check_dense(random, {13}, 1030, 130, constant);
    check_dense(random, {2, 77}, 513, 17, constant);
    check_dense(random, {150}, 40, 70, constant);
    check_dense(random, {5}, 0, 9, constant);
  }
}

// These shapes are large enough for AMX, where the processor has it.
TEST(Gemm, LargeDenseMatchesItsTwinAtEveryEdgeOfABlock) {
  Random random(20);
  for (int trial = 0; trial < 16; ++trial)
    check_dense(random, {random.integer(150, 200)}, random.integer(64, 130), random.integer(180, 260),
                trial % 4 != 0);
  check_dense(random, {95}, 1061, 145, true);
  check_dense(random, {90}, 70, 530, false);
  check_dense(random, {470}, 65, 100, true);
}

TEST(Gemm, LargeDenseKeepsNanAndInfinityOfBothSides) {
  Random random(21);
  for (const int64_t depth : {70, 530}) {
    const Tensor x = random.with_special_values(random.floats({161, depth}), 2 * depth);
    const Tensor weights = random.with_special_values(random_weights(random, {depth, 171}, depth), 3 * depth);
    EXPECT_TRUE(matches_twin("gemm", ops::dense,
                             {x, as_constant(weights), random.floats({171}), random.floats({161, 171})},
                             DenseAttributes{false, relu}));
  }
}

TEST(Gemm, LargeProductWithTheIdentityKeepsEveryBit) {
  Random random(22);
  constexpr int64_t size = 140;
  const Tensor identity = random.floats({size, size}, 0, 0);
  for (int64_t index = 0; index < size; ++index) identity.as<float>()[index * size + index] = 1;
  for (const float limit : {1e-20F, 3.0F, 1.7e38F}) {
    const Tensor x = random.floats({size, size}, -limit, limit);
    EXPECT_TRUE(matches_twin("gemm", ops::mat_mul, {x, as_constant(identity)}, {}, {}));
    EXPECT_TRUE(matches_twin("gemm", ops::mat_mul, {identity, as_constant(x)}, {}, {}));
  }
}

// Without the products of the lower parts, errors would be a hundred times as large.
TEST(Gemm, LargeProductIsAsExactAsFloat32) {
  Random random(23);
  const Tensor x = random.floats({192, 64}, 1, 2);
  EXPECT_TRUE(
      matches_twin("gemm", ops::mat_mul, {x, as_constant(random.floats({64, 192}, 1, 2))}, {}, {6e-7, 0}));
}

TEST(Gemm, SingleRowMatchesItsTwinForEveryNumberOfPanels) {
  Random random(19);
  for (int64_t columns = 16; columns < 700; columns += 47) {
    check_dense(random, {1}, random.pick({1, 70, 513, 1100}), columns, true);
  }
}

TEST(Gemm, ReluKeepsNanAndInfinityInTheirOwnRows) {
  Random random(3);
  const Tensor x = random.with_special_values(random.floats({30, 9}), 20);
  EXPECT_TRUE(matches_twin("gemm", ops::dense, {x, as_constant(random.floats({9, 37}))},
                           DenseAttributes{false, relu}));
}

// Some trailing axes of `batch`, a few of them 1, and then a matrix.
Shape operand_shape(Random& random, const Shape& batch, int64_t rows, int64_t columns, bool transposed) {
  Shape shape(batch.begin() + random.integer(0, std::ssize(batch)), batch.end());
  for (int64_t& size : shape) size = random.integer(0, 3) == 0 ? 1 : size;
  shape.push_back(transposed ? columns : rows);
  shape.push_back(transposed ? rows : columns);
  return shape;
}

TEST(Gemm, MatMulBroadcastsAndTransposes) {
  Random random(4);
  for (int trial = 0; trial < 120; ++trial) {
    const MatMulAttributes attributes{random.coin(), random.coin()};
    const Shape batch{random.integer(1, 3), random.integer(1, 3)};
    const int64_t rows = random.integer(1, trial % 10 == 0 ? 170 : 20);
    const int64_t depth = random.integer(0, 35);
    const int64_t columns = random.integer(1, 80);
    const Tensor left = random.floats(operand_shape(random, batch, rows, depth, attributes.transpose_left));
    const Tensor right = random_weights(
        random, operand_shape(random, batch, depth, columns, attributes.transpose_right), depth);
    EXPECT_TRUE(
        matches_twin("gemm", ops::mat_mul, {left, random.coin() ? as_constant(right) : right}, attributes));
  }
}

TEST(Gemm, MatMulTakesVectorsOnEitherSide) {
  Random random(5);
  const std::vector<std::pair<Shape, Shape>> cases = {
      {{19}, {19}}, {{19}, {19, 5}}, {{19}, {2, 19, 5}}, {{7, 19}, {19}}, {{2, 3, 7, 19}, {19}}};
  for (const auto& [left, right] : cases) {
    EXPECT_TRUE(matches_twin("gemm", ops::mat_mul, {random.floats(left), random.floats(right)}));
    EXPECT_TRUE(matches_twin("gemm", ops::mat_mul, {random.floats(left), as_constant(random.floats(right))}));
  }
}

TEST(Gemm, LeavesOtherTypesToThePlainKernel) {
  const Tensor matrix = Random(6).floats({4, 4}).converted(ElementType::int16);
  EXPECT_FALSE(is_offered("gemm", ops::mat_mul, {matrix, matrix}));
}

struct ConvCase {
  Shape image;  // [batch, spatial..., channels]
  int64_t filters;
  Shape taps;
  Window window;
  int64_t groups = 1;
};

void check_convolution(Random& random, std::string_view family, ConvCase test) {
  test.window.channels_last = true;
  Shape weight_shape{test.filters, test.image.back() / test.groups};
  weight_shape.insert(weight_shape.end(), test.taps.begin(), test.taps.end());
  const Tensor x = random.floats(test.image);
  const Tensor weights = random_weights(random, weight_shape, element_count(weight_shape) / test.filters);
  const ConvAttributes attributes{test.window, test.groups};
  const TwinInput bias = sometimes(random, {test.filters});
  if (random.integer(0, 4) == 0) {
    EXPECT_TRUE(matches_twin(family, ops::conv, {x, as_constant(weights), bias}, attributes));
    return;
  }
  Graph graph;
  const Node& plain = graph.add(
      ops::conv, {&graph.add_input("x", TensorType::of(x)), &graph.add_constant(weights)}, attributes);
  const TwinInput residual = sometimes(random, *plain.output().type().constant_shape());
  EXPECT_TRUE(matches_twin(family, ops::fused_conv, {x, as_constant(weights), bias, residual},
                           FusedConvAttributes{attributes, random_activation(random)}));
}

// One or two spatial axes, with any stride, dilation and padding that leave some output.
ConvCase random_convolution(Random& random, int64_t channels, int64_t filters, int64_t groups) {
  const int64_t axes = random.pick({1, 2, 2});
  ConvCase test{.image = {random.integer(1, 2)}, .filters = filters, .groups = groups};
  test.window.padding =
      random.pick({Padding::listed, Padding::listed, Padding::same_upper, Padding::same_lower});
  Shape pads(2 * axes);
  for (int axis = 0; axis < axes; ++axis) {
    test.taps.push_back(random.pick({1, 2, 3, 3, 5, 7}));
    test.window.strides.push_back(random.pick({1, 1, 2, 3}));
    test.window.dilations.push_back(random.pick({1, 1, 1, 2}));
    pads[axis] = random.integer(0, 3);
    pads[axes + axis] = random.integer(0, 3);
    const int64_t reach = (test.taps[axis] - 1) * test.window.dilations[axis] + 1;
    const int64_t minimum = std::max<int64_t>(1, reach - pads[axis] - pads[axes + axis]);
    test.image.push_back(minimum + random.integer(0, axis + 1 == axes ? 24 : 3));
  }
  if (test.window.padding == Padding::listed) test.window.pads = pads;
  test.image.push_back(channels);
  return test;
}

TEST(Convolution, MatchesItsTwinOnRandomWindows) {
  Random random(7);
  for (int trial = 0; trial < 120; ++trial) {
    const int64_t groups = random.pick({1, 1, 1, 2, 3});
    const int64_t channels = groups * random.pick({1, 3, 4, 17});
    const int64_t filters = groups * random.integer(1, 20);
    check_convolution(random, "convolution", random_convolution(random, channels, filters, groups));
  }
}

TEST(Convolution, MatchesItsTwinWhenCutIntoSlicesAndTasks) {
  Random random(8);
  const std::vector<ConvCase> cases = {
      {{2, 9, 11, 40}, 70, {1, 1}},
      {{1, 9, 11, 48}, 66, {1, 1}, {}, 2},
      {{1, 9, 11, 40}, 70, {1, 1}, {.strides = {2, 2}}},
      {{1, 5, 5, 8}, 8, {1, 1}, {.pads = {0, 0, 1, 1}}},
      {{1, 30, 28, 3}, 20, {7, 7}, {.strides = {2, 2}, .pads = {3, 3, 3, 3}}},
      {{1, 4, 4, 130}, 80, {3, 3}, {.pads = {1, 1, 1, 1}}},
      {{1, 13, 14, 16}, 100, {3, 3}, {.pads = {1, 1, 1, 1}}},
      {{2, 17, 17, 80}, 85, {3, 3}, {.strides = {2, 2}, .pads = {1, 1, 1, 1}}},
      {{1, 29, 28, 150}, 270, {1, 1}, {.strides = {2, 2}}, 2},
      {{1, 9, 530}, 10, {3}, {.pads = {1, 1}}},
      {{1, 3, 70, 9}, 5, {2, 60}, {.pads = {1, 4, 0, 4}}},
      {{1, 0, 4, 3}, 5, {1, 1}, {.pads = {1, 0, 1, 0}}},
  };
  for (const ConvCase& test : cases) check_convolution(random, "convolution", test);
}

TEST(Convolution, NeedsChannelsLastAndConstantWeights) {
  const Tensor values = Random(9).floats({3, 3, 3, 3});
  const ConvAttributes channels_last{{.channels_last = true}};
  EXPECT_TRUE(is_offered("convolution", ops::conv, {values, as_constant(values)}, channels_last));
  EXPECT_TRUE(is_offered("convolution", ops::conv, {values, values}, channels_last));
  EXPECT_FALSE(is_offered("convolution", ops::conv, {values, as_constant(values)}));
}

TEST(Depthwise, MatchesItsTwinOnRandomWindows) {
  Random random(10);
  for (int trial = 0; trial < 150; ++trial) {
    const int64_t channels = random.integer(2, 85);
    check_convolution(random, "depthwise", random_convolution(random, channels, channels, channels));
  }
}

TEST(Depthwise, MatchesItsTwinOnNarrowGroups) {
  Random random(15);
  for (int trial = 0; trial < 60; ++trial) {
    const int64_t groups = random.integer(2, 9);
    const int64_t channels = groups * random.pick({2, 4, 8});
    check_convolution(random, "depthwise", random_convolution(random, channels, channels, groups));
  }
}

TEST(Depthwise, KeepsNanAndInfinityInsideTheirGroup) {
  Random random(16);
  const Tensor image = random.with_special_values(random.floats({1, 5, 16, 20}), 100);
  const ConvAttributes attributes{{.pads = {1, 1, 1, 1}, .channels_last = true}, 5};
  EXPECT_TRUE(
      matches_twin("depthwise", ops::conv, {image, as_constant(random.floats({20, 4, 3, 3}))}, attributes));
}

TEST(Depthwise, MatchesItsTwinWhenSharedAmongThreads) {
  Random random(11);
  check_convolution(random, "depthwise", {{2, 17, 23, 40}, 40, {3, 3}, {.pads = {1, 1, 1, 1}}, 40});
  check_convolution(random, "depthwise", {{1, 1100, 40}, 40, {5}, {.pads = {2, 2}}, 40});
}

TEST(Winograd, MatchesItsTwinWithBothTileSizes) {
  Random random(12);
  for (int trial = 0; trial < 16; ++trial) {
    // Small images get F(2,3). What counts as small depends on the processor.
    const int64_t minimum = (trial % 2 == 0 ? 6 : 11) * (vector::has_amx() ? 2 : 1);
    const auto side = [&] { return minimum + random.integer(0, trial % 2 == 0 ? 1 : 4); };
    const Shape pads{random.integer(1, 2), random.integer(0, 1), random.integer(0, 1), random.integer(1, 2)};
    const Shape image{random.integer(1, 2), side() + 2 - pads[0] - pads[2], side() + 2 - pads[1] - pads[3],
                      random.integer(16, 25)};
    check_convolution(random, "winograd", {image, random.integer(16, 35), {3, 3}, {.pads = pads}});
  }
}

TEST(Winograd, MatchesItsTwinWhenCutIntoBlocksAndPanels) {
  Random random(13);
  check_convolution(random, "winograd", {{1, 34, 31, 16}, 16, {3, 3}, {.padding = Padding::same_upper}});
  check_convolution(random, "winograd", {{1, 13, 13, 17}, 135, {3, 3}});
  check_convolution(random, "winograd", {{1, 4, 73, 17}, 35, {3, 3}});
}

TEST(Winograd, MatchesItsTwinAlongEitherSingleAxis) {
  Random random(20);
  for (int trial = 0; trial < 16; ++trial) {
    const int64_t taps = 3 + trial % 3;
    // A wide dilation, or padding beside the line, is left to the direct method.
    const int64_t dilation = random.pick({1, 1, 2, 3, 40});
    const int64_t beside = trial % 8 == 7 ? 1 : 0;
    const int64_t length = random.integer(50, 90) + (taps - 1) * dilation;
    const int64_t before = random.pick({0, 2, 11});
    const int64_t after = random.integer(0, 3);
    const int64_t batch = random.integer(1, 2);
    const int64_t channels = random.integer(40, 50);
    const int64_t filters = random.integer(60, 80);
    const ConvCase cases[] = {
        {{batch, length, channels}, filters, {taps}, {.dilations = {dilation}, .pads = {before, after}}},
        {{batch, length, 2, channels},
         filters,
         {taps, 1},
         {.dilations = {dilation, 1}, .pads = {before, 0, after, beside}}},
        {{batch, 2, length, channels},
         filters,
         {1, taps},
         {.dilations = {1, dilation}, .pads = {beside, before, 0, after}}}};
    check_convolution(random, "winograd", cases[trial / 3 % 3]);
  }
}

TEST(Winograd, IsNotOfferedForAShortLine) {
  Random random(21);
  EXPECT_FALSE(is_offered("winograd", ops::conv,
                          {random.floats({1, 6, 64}), as_constant(random.floats({64, 64, 3}))},
                          ConvAttributes{{.channels_last = true}}));
}

TEST(Winograd, IsNotOfferedForStridesOrDilations) {
  Random random(14);
  const std::vector<TwinInput> inputs{random.floats({1, 32, 32, 16}),
                                      as_constant(random.floats({16, 16, 3, 3}))};
  EXPECT_TRUE(is_offered("winograd", ops::conv, inputs, ConvAttributes{{.channels_last = true}}));
  EXPECT_FALSE(
      is_offered("winograd", ops::conv, inputs, ConvAttributes{{.strides = {1, 2}, .channels_last = true}}));
  EXPECT_FALSE(is_offered("winograd", ops::conv, inputs,
                          ConvAttributes{{.dilations = {2, 1}, .channels_last = true}}));
}

TEST(Attention, MatchesItsTwinOnRandomShapesAndMasks) {
  Random random(15);
  for (int trial = 0; trial < 60; ++trial) {
    const AttentionAttributes attributes{.heads = random.integer(1, 4),
                                         .head_size = random.integer(1, 20),
                                         .value_head_size = random.integer(1, trial % 8 == 0 ? 70 : 20),
                                         .query_offset = random.integer(0, 5),
                                         .key_offset = random.integer(0, 5),
                                         .value_offset = random.integer(0, 5),
                                         .scale = 0.4F};
    const int64_t batch = random.integer(1, 2);
    const int64_t rows = random.integer(1, trial % 4 == 0 ? 100 : 30);
    const int64_t length = trial == 0 ? 0 : random.integer(1, 80);
    const auto heads = [&](int64_t count, int64_t offset, int64_t size) {
      return random.floats({batch, count, offset + attributes.heads * size + random.integer(0, 1)});
    };
    Shape mask{batch, attributes.heads, rows, length};
    for (int64_t& size : mask) size = random.integer(0, 2) == 0 ? 1 : size;
    mask.erase(mask.begin(), mask.begin() + random.pick({0, 0, 1, 2, 3, 4}));
    EXPECT_TRUE(matches_twin("attention", ops::attention,
                             {heads(rows, attributes.query_offset, attributes.head_size),
                              heads(length, attributes.key_offset, attributes.head_size),
                              heads(length, attributes.value_offset, attributes.value_head_size),
                              trial % 5 == 0 ? TwinInput() : random.floats(mask, -3, 3)},
                             attributes));
  }
}

TEST(Attention, ReadsCachesAndBooleanMasksAsItsTwinDoes) {
  Random random(18);
  for (int trial = 0; trial < 80; ++trial) {
    const AttentionAttributes attributes{.heads = random.integer(1, 3),
                                         .head_size = random.integer(1, 40),
                                         .value_head_size = random.integer(1, 90),
                                         .key_offset = random.integer(0, 2),
                                         .scale = 0.3F,
                                         .zero_nan = random.coin(),
                                         .hidden_score = random.pick({-infinity, -1e4F, 0.5F})};
    const int64_t batch = random.integer(1, 2);
    const int64_t rows = random.pick({1, 1, 2, 3, 5, 8, 9, 29});
    const int64_t length = random.integer(trial == 0 ? 0 : 1, trial == 0 ? 0 : 70);
    const auto heads = [&](int64_t positions, int64_t offset, int64_t size) {
      return random.floats(random.coin()
                               ? Shape{batch, random.coin() ? attributes.heads : 1, positions, offset + size}
                               : Shape{batch, positions, offset + attributes.heads * size});
    };
    Shape choice{batch, attributes.heads, rows, length};
    for (int64_t& size : choice) size = random.integer(0, 2) == 0 ? 1 : size;
    // Fractions become 0 as integers.
    const Tensor visible =
        random.floats(choice, 0, 3).converted(ElementType::int32).converted(ElementType::boolean);
    const int64_t keys = choice.back() == length && trial % 10 == 9 ? 1 : length;
    EXPECT_TRUE(matches_twin(
        "attention", ops::attention,
        {heads(rows, 0, attributes.head_size), heads(keys, attributes.key_offset, attributes.head_size),
         heads(length, 0, attributes.value_head_size),
         attributes.hidden_score < -1 ? TwinInput() : random.floats({rows, 1}), visible},
        attributes));
  }
}

TEST(Attention, KeepsSubnormalWeightsAndHugeValues) {
  Random random(24);
  for (const int64_t rows : {3, 30}) {
    const Tensor zeros = random.floats({1, rows, 1}, 0, 0);
    const Tensor keys = random.floats({1, 2, 1});
    const Tensor mask = Tensor::from_doubles(ElementType::float32, {2}, {0, -90});
    for (const double huge : {1e20, 3e38}) {
      const Tensor values = Tensor::from_doubles(ElementType::float32, {1, 2, 3}, {0, 0, huge, 1, huge, 1});
      EXPECT_TRUE(matches_twin("attention", ops::attention, {zeros, keys, values, mask},
                               AttentionAttributes{.value_head_size = 3}, {1e-5, 0}));
    }
  }
}

TEST(Attention, SharesOneLongHeadAmongThreads) {
  const Tensor all = Random(16).floats({1, 110, 96});
  EXPECT_TRUE(matches_twin("attention", ops::attention, {all, all, all},
                           AttentionAttributes{1, 32, 32, 0, 32, 64, 0.2F}));
}

TEST(Attention, TreatsMaskedAndUndefinedRowsAsItsTwinDoes) {
  constexpr int64_t length = 19;
  std::vector<double> mask(length * length);
  std::fill_n(mask.begin(), length + 11, -infinity);
  mask[2 * length] = std::nan("");
  mask[3 * length + 18] = std::nan("");
  mask[4 * length + 5] = infinity;
  std::fill_n(mask.begin() + 5 * length + 3, length - 3, std::numeric_limits<float>::lowest());
  const Tensor all = Random(17).floats({1, length, 8});
  for (const bool zero_nan : {false, true}) {
    EXPECT_TRUE(matches_twin(
        "attention", ops::attention,
        {all, all, all, Tensor::from_doubles(ElementType::float32, {length, length}, mask)},
        AttentionAttributes{.heads = 2, .head_size = 4, .value_head_size = 4, .zero_nan = zero_nan}));
  }
}

}  // namespace
}  // namespace graphmill
