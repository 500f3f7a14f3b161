#include "runtime/weight_cache.h"

#include <gtest/gtest.h>

#include <numeric>

#include "runtime/executor.h"
#include "support/compile_text.h"

namespace graphmill {
namespace {

constexpr int64_t side = 20;

// "*" stands for the weights' shape.
Program with_weights(std::string nodes, const Shape& shape) {
  nodes = "%w = ReadVariable() {name=\"w\", type=float32*}\n" + nodes;
  while (nodes.find('*') != std::string::npos) nodes.replace(nodes.find('*'), 1, to_string(dims_of(shape)));
  Graph graph = parse_graph("gmir 1\n" + nodes, all_ops());
  const Target target;
  run_pipeline(graph, target, {.verify = true});
  return plan(std::move(graph), target, true);
}

Tensor all_equal(const Shape& shape, double value) {
  return Tensor::from_doubles(ElementType::float32, shape, std::vector(element_count(shape), value));
}

struct Layer {
  std::string nodes;
  Shape input;
  Shape weights;
};

class WeightCacheTest : public testing::TestWithParam<Layer> {};

INSTANTIATE_TEST_SUITE_P(Layers, WeightCacheTest,
                         testing::Values(Layer{R"(%x = Input() {type=float32[2, 20]}
%y = MatMul(%x, %w)
Output(%y) {name="y"})",
                                               {2, side},
                                               {side, side}},
                                         Layer{R"(%x = Input() {type=float32[2, 20]}
%product = MatMul(%x, %w)
%y = Abs(%product)
Output(%y) {name="y"})",
                                               {2, side},
                                               {side, side}},
                                         Layer{R"(%x = Input() {type=float32[1, 20, 3, 3]}
%filters = Transpose(%w) {permutation=[3, 2, 0, 1]}
%y = Conv(%x, %filters)
Output(%y) {name="y"})",
                                               {1, side, 3, 3},
                                               {1, 1, side, side}}));

TEST_P(WeightCacheTest, PacksAgainAfterEveryKindOfChangeAndNotBefore) {
  const Layer& layer = GetParam();
  const Program program = with_weights(layer.nodes, layer.weights);
  State state;
  auto& variable = state.named<Variable>("w");
  Executor executor(program, 2);
  const auto weight_in_use = [&] {
    return executor.run(state, {{all_equal(layer.input, 1)}})[0].double_at(0) / side;
  };
  const auto update = [&](const std::string& nodes, double fed) {
    const Program step = with_weights(
        "%fed = Input() {type=float32*}\n" + nodes + "\nOutput(%done) {name=\"done\"}", layer.weights);
    Executor(step, 1).run(state, {{all_equal(layer.weights, fed)}});
  };
  variable = {all_equal(layer.weights, 1), true};
  EXPECT_EQ(weight_in_use(), 1);
  // Nothing tells of this write, so it shows whether the weights are read again.
  std::fill_n(variable.value->as<float>(), variable.value->size(), 9);
  EXPECT_EQ(weight_in_use(), 1);

  variable.value = all_equal(layer.weights, 2);
  EXPECT_EQ(weight_in_use(), 2);
  update(R"(%done = AssignVariable(%fed) {name="w", type=float32*})", 3);
  EXPECT_EQ(weight_in_use(), 3);
  update("%sum = Add(%w, %fed)\n%done = AssignVariable(%sum) {name=\"w\", type=float32*}", 1);
  EXPECT_EQ(weight_in_use(), 4);
  update(R"(%rate = Constant() {value=float32[]{1}}
%done = Optimise(%fed, _, %rate) {rule=descent, variables=1, variables0="w"})",
         -1);
  EXPECT_EQ(weight_in_use(), 5);

  State other;
  other.named<Variable>("w") = {all_equal(layer.weights, 6), true, variable.writes};
  EXPECT_EQ(executor.run(other, {{all_equal(layer.input, 1)}})[0].double_at(0), 6 * side);
  EXPECT_EQ(weight_in_use(), 5);
}

TEST(WeightCache, FollowsAShapeThatDependsOnTheFeeds) {
  const Program program = with_weights(R"(%x = Input() {type=float32[8, depth]}
%matrix = TransShape(%w) {shape=[depth, floor_divide(2048, depth)]}
%y = MatMul(%x, %matrix)
Output(%y) {name="y"})",
                                       {2048});
  std::vector<double> counted(2048);
  std::iota(counted.begin(), counted.end(), 0);
  State state;
  state.named<Variable>("w") = {Tensor::from_doubles(ElementType::float32, {2048}, counted), true};
  Executor executor(program, 1);
  for (const int64_t depth : {16, 32, 16, 8}) {
    const Tensor y = executor.run(state, {{all_equal({8, depth}, 1)}})[0];
    EXPECT_EQ(y.double_at(0), 1024.0 * static_cast<double>(depth - 1)) << depth;
  }
}

TEST(WeightCache, LeavesOutWhatTheProgramUpdates) {
  const Program program = with_weights(R"(%x = Input() {type=float32*}
%y = MatMul(%x, %w)
%done = AssignVariable(%y) {name="w", type=float32*}
Output(%done) {name="done"})",
                                       {side, side});
  EXPECT_TRUE(find_weight_sources(program).empty());
}

}  // namespace
}  // namespace graphmill
