#include <gtest/gtest.h>

#include "ops/control/control_flow.h"
#include "runtime/executor.h"
#include "support/compile_text.h"

namespace graphmill {
namespace {

// A loop over the variables %i and %x, which captures %n.
struct Loop {
  std::string type = "int32";
  std::string test = "%more = Less(%i, %n)";
  std::string body = "%next = Add(%i, %one)\n%y = Add(%x, %i)\nOutput(%next)\nOutput(%y)";

  Program compiled() const {
    const std::string parameters = fmt::format(
        "%i = Input() {{type={0}[]}}\n%x = Input() {{type={0}[]}}\n%n = Input() {{type={0}[]}}\n"
        "%one = Constant() {{value={0}[]{{1}}}}\n%seven = Constant() {{value={0}[]{{7}}}}\n",
        type);
    return compile_text(
        fmt::format("graph @more {{\n{0}{1}\nOutput(%more)\n}}\ngraph @body {{\n{0}{2}\n}}\n"
                    "{0}%count, %y = While(%i, %x, %n) {{graphs=[@more, @body]}}\n"
                    "Output(%count) {{name=\"count\"}}\nOutput(%y) {{name=\"y\"}}",
                    parameters, test, body));
  }
};

bool is_counted(const Program& program) {
  return std::ranges::count(program.steps, &ops::for_loop, &Step::op) > 0;
}

using Integers = std::vector<int64_t>;

Integers results(Executor& executor, const Integers& feeds, ElementType type = ElementType::int32) {
  std::vector<Tensor> tensors;
  for (const int64_t feed : feeds) tensors.push_back(Tensor::from_integers(type, {}, {feed}));
  Integers values;
  for (const Tensor& result : executor.run(tensors)) values.push_back(result.integer_at(0));
  for (size_t index = 0; index < feeds.size(); ++index) EXPECT_EQ(tensors[index].integer_at(0), feeds[index]);
  return values;
}

void expect_loop(const Loop& loop, bool counted, const Integers& feeds, const Integers& expected) {
  const Program program = loop.compiled();
  EXPECT_EQ(is_counted(program), counted) << loop.test << '\n' << loop.body;
  Executor executor(program, 1);
  EXPECT_EQ(results(executor, feeds), expected) << loop.test << '\n' << loop.body;
}

TEST(CountedLoop, RunsFromAnyStartToAnyLimit) {
  const Program program = Loop{}.compiled();
  ASSERT_TRUE(is_counted(program));
  Executor executor(program, 1);
  EXPECT_EQ(results(executor, {0, 100, 4}), (Integers{4, 106}));
  EXPECT_EQ(results(executor, {-3, 0, -1}), (Integers{-1, -5}));
  EXPECT_EQ(results(executor, {5, 9, 5}), (Integers{5, 9}));
  EXPECT_EQ(results(executor, {8, 9, 2}), (Integers{8, 9}));
  EXPECT_EQ(results(executor, {INT32_MAX - 1, 0, INT32_MAX}), (Integers{INT32_MAX, INT32_MAX - 1}));
}

TEST(CountedLoop, CountsToTheLargestInt64) {
  const Program program = Loop{.type = "int64"}.compiled();
  ASSERT_TRUE(is_counted(program));
  Executor executor(program, 1);
  EXPECT_EQ(results(executor, {INT64_MAX - 1, 0, INT64_MAX}, ElementType::int64),
            (Integers{INT64_MAX, INT64_MAX - 1}));
}

TEST(CountedLoop, TakesAConstantLimit) {
  expect_loop({.test = "%more = Less(%i, %seven)"}, true, {4, 0, 0}, {7, 15});
}

TEST(CountedLoop, AVariableMayKeepTheCounterOfTheTripBefore) {
  expect_loop({.body = "%next = Add(%one, %i)\nOutput(%next)\nOutput(%i)"}, true, {0, 9, 3}, {3, 2});
}

TEST(CountedLoop, OtherLoopsRunStepByStep) {
  expect_loop({.test = "%more = LessOrEqual(%i, %n)"}, false, {0, 0, 3}, {4, 6});
  expect_loop({.test = "%more = Less(%x, %n)"}, false, {0, 0, 5}, {4, 6});
  expect_loop({.test = "%more = Less(%i, %x)",
               .body = "%next = Add(%i, %one)\n%y = Sub(%x, %one)\nOutput(%next)\nOutput(%y)"},
              false, {0, 6, 0}, {3, 3});
  expect_loop({.body = "%next = Add(%i, %seven)\nOutput(%next)\nOutput(%i)"}, false, {0, 0, 10}, {14, 7});
  expect_loop({.body = "%next = Add(%x, %one)\nOutput(%next)\nOutput(%i)"}, false, {0, 0, 2}, {2, 1});
  expect_loop({.body = "%next = Add(%i, %one)\n%y = Add(%x, %next)\nOutput(%next)\nOutput(%y)"}, false,
              {0, 0, 3}, {3, 6});
  expect_loop({.body = "%next = Add(%i, %one)\nOutput(%next)\nOutput(%next)"}, false, {0, 0, 3}, {3, 3});
}

}  // namespace
}  // namespace graphmill
