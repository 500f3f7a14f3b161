#include <cmath>

#include "engines/twin.h"
#include "ops/nn/convolution.h"
#include "ops/nn/gradients.h"
#include "ops/nn/patches.h"
#include "ops/nn/sliding.h"

namespace graphmill {
namespace {

constexpr Tolerance long_sums{1e-4, 1e-4};

Tensor shape_tensor(const Shape& values) {
  return Tensor::from_integers(ElementType::int64, {std::ssize(values)}, {values.begin(), values.end()});
}

Shape joined(Shape first, const Shape& second, const Shape& third = {}) {
  first.insert(first.end(), second.begin(), second.end());
  first.insert(first.end(), third.begin(), third.end());
  return first;
}

// A channels-last convolution whose window fits its input.
struct RandomConvolution {
  RandomConvolution(Random& random, int rank, int64_t groups, int64_t group_inputs, int64_t group_outputs)
      : attributes{{.padding = random.pick({Padding::listed, Padding::same_upper, Padding::same_lower}),
                    .channels_last = true},
                   groups},
        batch(random.integer(1, 3)),
        group_inputs(group_inputs),
        filters(groups * group_outputs) {
    Window& window = attributes.window;
    for (int side = 0; side < 2 * rank; ++side) window.pads.push_back(random.integer(0, 3));
    for (int axis = 0; axis < rank; ++axis) {
      taps.push_back(random.integer(1, rank == 3 ? 3 : 4));
      window.strides.push_back(random.pick({1, 1, 2, 3}));
      window.dilations.push_back(random.pick({1, 1, 2}));
      inputs.push_back((taps.back() - 1) * window.dilations.back() +
                       random.integer(1, rank == 3 ? 3 : 24 / rank));
    }
    for (int axis = 0; axis < rank; ++axis)
      outputs.push_back(window_count(window, axis, inputs[axis], taps[axis], false).value());
  }

  Shape input_shape() const { return joined({batch}, inputs, {attributes.groups * group_inputs}); }
  Shape output_shape() const { return joined({batch}, outputs, {filters}); }
  TwinInput weights(Random& random) const {
    const Tensor values = random.floats(joined({filters, group_inputs}, taps), -0.3F, 0.3F);
    return random.coin() ? as_constant(values) : values;
  }

  ConvAttributes attributes;
  int64_t batch;
  int64_t group_inputs;
  int64_t filters;
  Shape taps;
  Shape inputs;
  Shape outputs;
};

// Calls body(random, family, convolution) for dense, grouped and depthwise convolutions of each rank.
template <typename Body>
void for_each_convolution(unsigned seed, const Body& body) {
  Random random(seed);
  for (int trial = 0; trial < 45; ++trial) {
    const int rank = 1 + trial % 3;
    if (trial < 33) {
      body(random, "convolution",
           RandomConvolution(random, rank, random.pick({1, 1, 2}), random.pick({1, 3, 17}),
                             random.pick({1, 5, 16, 35})));
    } else {
      const int64_t width = random.pick({1, 1, 2});
      body(random, "depthwise", RandomConvolution(random, rank, random.pick({3, 19}), width, width));
    }
  }
}

TEST(TrainingKernels, ConvolveOverUpToThreeAxesWithWeightsThatMayChange) {
  for_each_convolution(1, [](Random& random, std::string_view family, const RandomConvolution& conv) {
    const TwinInput bias = random.coin() ? random.floats({conv.filters}) : TwinInput();
    const TwinInput residual = random.coin() ? random.floats(conv.output_shape()) : TwinInput();
    const Activation activation =
        random.pick<Activation>({{}, {ActivationKind::clip, 0, 1}, {ActivationKind::tanh}});
    EXPECT_TRUE(matches_twin(family, ops::fused_conv,
                             {random.floats(conv.input_shape()), conv.weights(random), bias, residual},
                             FusedConvAttributes{conv.attributes, activation}));
  });
}

TEST(TrainingKernels, GiveTheGradientOfAConvolutionsInput) {
  for_each_convolution(2, [](Random& random, std::string_view family, const RandomConvolution& conv) {
    EXPECT_TRUE(matches_twin(
        family, ops::conv_input_gradient,
        {random.floats(conv.output_shape()), conv.weights(random), as_constant(shape_tensor(conv.inputs))},
        conv.attributes));
  });
}

TEST(TrainingKernels, TransposeConvolutions) {
  for_each_convolution(3, [](Random& random, std::string_view family, const RandomConvolution& conv) {
    ConvTransposeAttributes attributes{conv.attributes};
    for (const int64_t stride : conv.attributes.window.strides)
      attributes.output_padding.push_back(stride - 1);
    if (random.integer(0, 3) == 0) attributes.output_sizes = conv.inputs;
    const TwinInput bias = random.coin() ? random.floats({conv.input_shape().back()}) : TwinInput();
    EXPECT_TRUE(matches_twin(family, ops::conv_transpose,
                             {random.floats(conv.output_shape()), conv.weights(random), bias}, attributes));
  });
}

TEST(TrainingKernels, GiveTheGradientOfAConvolutionsFilters) {
  for_each_convolution(4, [](Random& random, std::string_view /*family*/, const RandomConvolution& conv) {
    const Shape sizes = joined(conv.taps, {conv.group_inputs, conv.filters});
    EXPECT_TRUE(matches_twin("convolution", ops::conv_filter_gradient,
                             {random.floats(conv.input_shape()), random.floats(conv.output_shape()),
                              as_constant(shape_tensor(sizes))},
                             conv.attributes.window, long_sums));
  });
}

TEST(TrainingKernels, LeavePaddingOutWhereItMeetsAnInfinity) {
  for_each_convolution(9, [](Random& random, std::string_view family, const RandomConvolution& conv) {
    const auto with_infinity = [&](Tensor tensor) {
      tensor.as<float>()[random.integer(0, tensor.size() - 1)] = INFINITY;
      return tensor;
    };
    const Tensor x = random.floats(conv.input_shape());
    const Tensor gradient = random.floats(conv.output_shape());
    TwinInput weights = conv.weights(random);
    weights.tensor = with_infinity(*weights.tensor);
    EXPECT_TRUE(matches_twin(family, ops::fused_conv, {x, weights, random.floats({conv.filters}), gradient},
                             FusedConvAttributes{conv.attributes, {ActivationKind::leaky_relu, 0.5F}}));
    EXPECT_TRUE(matches_twin(family, ops::conv_input_gradient,
                             {gradient, weights, as_constant(shape_tensor(conv.inputs))}, conv.attributes));
    const Shape sizes = joined(conv.taps, {conv.group_inputs, conv.filters});
    EXPECT_TRUE(matches_twin("convolution", ops::conv_filter_gradient,
                             {x, with_infinity(gradient), as_constant(shape_tensor(sizes))},
                             conv.attributes.window, long_sums));
  });
}

TEST(TrainingKernels, ShareALargeFilterGradientAmongThreads) {
  Random random(5);
  const Window window{.padding = Padding::same_upper, .channels_last = true};
  for (const int64_t group_inputs : {1, 40}) {
    EXPECT_TRUE(matches_twin("convolution", ops::conv_filter_gradient,
                             {random.floats({4, 15, 15, 40}), random.floats({4, 15, 15, 40}),
                              as_constant(shape_tensor({3, 3, group_inputs, 40}))},
                             window, long_sums));
  }
}

TEST(TrainingKernels, GiveZeroFiltersForAnEmptyBatch) {
  Random random(6);
  EXPECT_TRUE(
      matches_twin("convolution", ops::conv_filter_gradient,
                   {random.floats({0, 4, 2}), random.floats({0, 2, 5}), as_constant(shape_tensor({3, 2, 5}))},
                   Window{.channels_last = true}));
}

TEST(TrainingKernels, UseWinogradForGradientsButNotForTheForwardPass) {
  Random random(7);
  const ConvAttributes attributes{{.padding = Padding::same_upper, .channels_last = true}};
  const Tensor weights = random.floats({46, 46, 3, 3}, -0.2F, 0.2F);
  const Tensor images = random.floats({2, 14, 14, 46});
  EXPECT_TRUE(matches_twin("winograd", ops::conv_input_gradient,
                           {images, weights, as_constant(shape_tensor({14, 14}))}, attributes, long_sums));
  EXPECT_TRUE(matches_twin(
      "winograd", ops::conv,
      {random.floats({1, 3, 14, 14, 46}), as_constant(random.floats({32, 46, 3, 3, 3}, -0.1F, 0.1F))},
      attributes, long_sums));
  EXPECT_FALSE(is_offered("winograd", ops::conv, {images, weights}, attributes));
}

TEST(TrainingKernels, GiveTheGradientsOfPooling) {
  Random random(8);
  for (int trial = 0; trial < 30; ++trial) {
    const RandomConvolution pool(random, 1 + trial % 2, random.pick({1, 8, 37}), 1, 1);
    // Whole numbers tie, and the first must win.
    const Tensor x = random.floats(pool.input_shape(), -3, 3)
                         .converted(ElementType::int32)
                         .converted(ElementType::float32);
    for (const Op* op : {&ops::max_pool_gradient, &ops::average_pool_gradient}) {
      EXPECT_TRUE(matches_twin(
          "pooling", *op, {random.with_special_values(x, 20), random.floats(pool.output_shape())},
          PoolAttributes{.taps = pool.taps, .window = pool.attributes.window, .skips_nan = trial % 2 == 0}));
    }
  }
}

TEST(TrainingKernels, GiveTheGradientOfRelu) {
  Random random(9);
  for (int trial = 0; trial < 20; ++trial) {
    const Shape shape = random.shape(2);
    EXPECT_TRUE(matches_twin("elementwise", ops::relu_gradient,
                             {random.with_special_values(random.floats(shape), 9),
                              random.with_special_values(random.floats(shape), 9)},
                             ReluGradientAttributes{random.pick({0.0F, 0.2F})}));
  }
}

}  // namespace
}  // namespace graphmill
