#include <gtest/gtest.h>

#include <algorithm>

#include "api/graph_builder.h"
#include "ir/text.h"
#include "ops/elementwise/aliases.h"
#include "ops/op_set.h"

namespace graphmill {
namespace {

// The text of a graph that applies `name` to the first `count` of the inputs a and b.
std::string built(const std::string& name, int count, const NamedTensors& attributes = {}) {
  GraphBuilder builder(nullptr);
  const TensorType type = {.element = ElementType::float32, .shape = Dims{3}};
  std::vector inputs = {builder.input("a", type), builder.input("b", type)};
  inputs.resize(count);
  builder.output("y", builder.op(name, inputs, attributes).front());
  return print_graph(builder.finish());
}

testing::AssertionResult holds(const std::string& text, std::string_view part) {
  return testing::AssertionResult(text.find(part) != std::string::npos) << text;
}

Tensor number(double value) {
  return Tensor::from_doubles(ElementType::float32, {}, {value});
}

TEST(OpAliases, EachBuildsItsOpAndHidesNone) {
  const OpList ops = all_ops();
  for (const OpAlias& alias : op_aliases()) {
    const std::string name(alias.signature.name);
    EXPECT_EQ(std::ranges::count(ops, name, &Op::name), 0) << name;
    EXPECT_TRUE(holds(built(name, alias.signature.required_inputs), fmt::format("= {}(", alias.op->name)));
  }
}

TEST(OpAliases, ActivationsHaveTheirUsualParametersUnlessGivenOthers) {
  EXPECT_TRUE(holds(built("Relu", 1), "{activation=clip, beta=inf}"));
  EXPECT_TRUE(holds(built("Relu6", 1), "{activation=clip, beta=6}"));
  EXPECT_TRUE(holds(built("Sigmoid", 1), "{activation=sigmoid}"));
  EXPECT_TRUE(holds(built("LeakyRelu", 1), "{activation=leaky_relu, alpha=0.01}"));
  EXPECT_TRUE(holds(built("LeakyRelu", 1, {{"alpha", number(0.5)}}), "alpha=0.5}"));
  EXPECT_TRUE(holds(built("Clip", 1, {{"max", number(2)}}), "{activation=clip, alpha=-inf, beta=2}"));
  EXPECT_THROW(built("Tanh", 1, {{"alpha", number(1)}}), Error);
}

TEST(OpAliases, GreaterIsLessWithItsOperandsSwapped) {
  EXPECT_TRUE(holds(built("Greater", 2), "Less(%b, %a)"));
  EXPECT_TRUE(holds(built("GreaterEqual", 2), "LessOrEqual(%b, %a)"));
  EXPECT_TRUE(holds(built("LessEqual", 2), "LessOrEqual(%a, %b)"));
  EXPECT_THROW(built("Greater", 1), Error);
}

TEST(OpAliases, TheTextFormKnowsThem) {
  const std::string text = print_graph(parse_graph(R"(gmir 1
%x = Input() {type=float32[3]}
%leaky = LeakyRelu(%x) {alpha=0.25}
%y = Greater(%leaky, %x)
Output(%y) {name="y"}
)",
                                                   all_ops(), op_aliases()));
  EXPECT_TRUE(holds(text, "Activate(%x) {activation=leaky_relu, alpha=0.25}"));
  EXPECT_TRUE(holds(text, "Less(%x, %leaky)"));
}

}  // namespace
}  // namespace graphmill
