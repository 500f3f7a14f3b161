// The vocabulary that composes ops.
#include <gtest/gtest.h>

#include "ops/compose/rewrite_composer.h"

namespace graphmill::compose {
namespace {

struct Formulas : testing::Test {
  Term input(ElementType element, std::optional<Dims> shape) {
    const std::string name = fmt::format("x{}", graph.inputs().size());
    return composer.term(&graph.add_input(name, {.element = element, .shape = std::move(shape)}));
  }

  Graph graph;
  Rewriter rewriter{graph};
  RewriteComposer composer{rewriter};
};

// The ops behind a value, as nested calls.
std::string formula_of(const Value* value) {
  if (const Tensor* tensor = value->constant())
    return tensor->rank() == 0 ? fmt::format("{}", tensor->double_at(0)) : "list";
  const Node& node = value->producer();
  if (node.is(ops::input)) return value->name;
  std::string operands;
  for (const Value* input : node.inputs()) operands += (operands.empty() ? "" : ", ") + formula_of(input);
  return fmt::format("{}({})", node.op().name, operands);
}

TEST_F(Formulas, KeepTheOrderOfTheirOperands) {
  const Term x = input(ElementType::float32, Dims{3});
  const Term y = input(ElementType::float32, Dims{3});
  EXPECT_EQ(formula_of((1 - x) / (y - 0.5)), "Div(Sub(1, x0), Sub(x1, 0.5))");
  EXPECT_EQ(formula_of(where(x > y, 0, -x)), "Where(Less(x1, x0), 0, Neg(x0))");
  EXPECT_EQ(formula_of(x >= 2), "LessOrEqual(2, x0)");
}

TEST_F(Formulas, GiveAPlainNumberTheirElementType) {
  for (const ElementType element : {ElementType::float16, ElementType::float64, ElementType::uint8}) {
    const Term x = input(element, Dims{3});
    EXPECT_EQ((2 * x)->producer().input(0).type().element, element);
    EXPECT_EQ(max(x, 2.0)->producer().input(1).type().element, element);
    EXPECT_EQ(where(x < 1, 0, x).element(), element);
  }
}

TEST_F(Formulas, KeepEveryBitOfAnInteger) {
  const Term sum = input(ElementType::int64, Dims{}) + (to_the_end - 1);
  EXPECT_EQ(sum->producer().input(1).constant()->integer_at(0), to_the_end - 1);
}

TEST_F(Formulas, ReshapeToSizesAndNumbers) {
  const Term x = input(ElementType::float32, Dims{Dim::symbol("batch"), 6});
  EXPECT_EQ(to_string(x.reshape({x.size(0), 2, 3})->type()), "float32[batch, 2, 3]");
  EXPECT_EQ(formula_of(x.reshape({-1, 2})), "Reshape(x0, list)");
  EXPECT_EQ(to_string(input(ElementType::float32, Dims{1, 1}).reshape({})->type()), "float32[]");
}

TEST_F(Formulas, AddNothingWhereNothingWouldChange) {
  const Term x = input(ElementType::float32, Dims{3});
  const int nodes = graph.id_limit();
  EXPECT_EQ(formula_of(x.cast(ElementType::float32).flattened().unsqueeze({}).aligned_at(0, x)), "x0");
  EXPECT_EQ(graph.id_limit(), nodes);
}

TEST_F(Formulas, NeedARankOnlyWhereTheySaySo) {
  const Term x = input(ElementType::float32, std::nullopt);
  EXPECT_EQ(x.axes_from(2)->producer().op().name, "Range");
  EXPECT_THROW(x.axes_from(-1), Error);
}

}  // namespace
}  // namespace graphmill::compose
