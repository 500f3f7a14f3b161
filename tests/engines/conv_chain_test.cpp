#include "ops/nn/conv_chain.h"

#include <cmath>

#include "engines/twin.h"

namespace graphmill {
namespace {

constexpr Activation relu6{ActivationKind::clip, 0, 6};

// Gathers the inputs and attributes of a chain, layer by layer.
class Chain {
 public:
  Chain(Random& random, Tensor image) : random_(random), shape_(image.shape), inputs_{std::move(image), {}} {}

  const Shape& shape() const { return shape_; }

  Chain& add(int64_t filters, int64_t groups, const Shape& taps, Window window, Activation activation = {}) {
    window.channels_last = true;
    const Shape weights{filters, shape_.back() / groups, taps[0], taps[1]};
    const float limit = 2 / std::sqrt(static_cast<float>(element_count(weights)) / filters + 1);
    inputs_.push_back(as_constant(random_.floats(weights, -limit, limit)));
    inputs_.push_back(random_.coin() ? TwinInput(random_.floats({filters})) : TwinInput());
    attributes_.layers.push_back({{window, groups}, activation});
    Graph graph;
    Value& image = graph.add_input("x", {ElementType::float32, dims_of(shape_)});
    Value& unknown_weights = graph.add_input("w", {ElementType::float32, dims_of(weights)});
    const Node& layer = graph.add(ops::conv, {&image, &unknown_weights}, ConvAttributes{window, groups});
    shape_ = layer.output().type().constant_shape().value();
    return *this;
  }

  Chain& add_inverted_residual(int64_t expanded, int64_t stride, int64_t filters) {
    add(expanded, 1, {1, 1}, {}, relu6);
    add(expanded, expanded, {3, 3}, {.strides = {stride, stride}, .pads = {1, 1, 1, 1}}, relu6);
    return add(filters, 1, {1, 1}, {});
  }

  testing::AssertionResult matches() {
    if (random_.coin()) inputs_[chain_residual_input] = random_.floats(shape_);
    return matches_twin("convolution", ops::conv_chain, inputs_, attributes_);
  }

 private:
  Random& random_;
  Shape shape_;
  std::vector<TwinInput> inputs_;
  ConvChainAttributes attributes_;
};

// Strides may skip rows, and padding may be wider than the window.
void add_random_layer(Random& random, Chain& chain) {
  Window window{.pads = Shape(4)};
  Shape taps;
  for (int axis = 0; axis < 2; ++axis) {
    taps.push_back(random.pick({1, 1, 2, 3, 3, 5}));
    window.strides.push_back(axis == 0 ? random.pick({1, 1, 2, 3}) : random.pick({1, 1, 1, 2}));
    window.dilations.push_back(random.pick({1, 1, 1, 2}));
    window.pads[axis] = random.integer(0, 2);
    const int64_t span = (taps[axis] - 1) * window.dilations[axis] + 1;
    window.pads[2 + axis] = std::max(random.integer(0, 2), span - chain.shape()[axis + 1]);
  }
  if (random.integer(0, 3) == 0) {
    window.pads = {};
    window.padding = random.pick({Padding::same_upper, Padding::same_lower});
  }
  const int64_t channels = chain.shape().back();
  const auto activation = random.pick<Activation>({{}, relu6, {ActivationKind::silu}});
  if (random.coin()) {
    chain.add(channels, channels % 2 == 0 && random.coin() ? channels / 2 : channels, taps, window,
              activation);
  } else {
    chain.add(random.integer(1, 20), 1, taps, window, activation);
  }
}

TEST(ConvChain, MatchesItsTwinOnRandomLayers) {
  Random random(1);
  for (int trial = 0; trial < 120; ++trial) {
    Chain chain(random, random.floats({random.integer(1, 2), random.integer(1, 12), random.integer(12, 50),
                                       random.pick({1, 3, 8, 18})}));
    for (int64_t layers = random.integer(1, 4); layers > 0; --layers) add_random_layer(random, chain);
    EXPECT_TRUE(chain.matches()) << "trial " << trial;
  }
}

TEST(ConvChain, MatchesItsTwinWhenThreadsShareTheRows) {
  Random random(2);
  for (const int64_t stride : {1, 2}) {
    EXPECT_TRUE(Chain(random, random.floats({1, 67, 41, 8})).add_inverted_residual(20, stride, 9).matches());
    EXPECT_TRUE(Chain(random, random.floats({4, 11, 41, 8})).add_inverted_residual(20, stride, 9).matches());
  }
}

TEST(ConvChain, MatchesItsTwinWhenThreadsWouldRepeatTooManyRows) {
  Random random(3);
  Chain chain(random, random.floats({1, 6, 60, 24}));
  EXPECT_TRUE(chain.add_inverted_residual(48, 1, 16).add_inverted_residual(32, 1, 8).matches());
}

TEST(ConvChain, KeepsNanAndInfinityUnderTheirWindows) {
  Random random(4);
  Chain chain(random, random.with_special_values(random.floats({1, 20, 30, 4}), 300));
  EXPECT_TRUE(chain.add_inverted_residual(18, 1, 5).matches());
}

TEST(ConvChain, PadsAnEmptyImageBetweenLayers) {
  Random random(5);
  Chain chain(random, random.floats({1, 0, 30, 4}));
  chain.add(5, 1, {1, 1}, {.padding = Padding::same_upper}).add(5, 5, {1, 3}, {.pads = {1, 1, 1, 1}});
  EXPECT_TRUE(chain.matches());
}

}  // namespace
}  // namespace graphmill
