#include "base/float_mode.h"

#include <gtest/gtest.h>

#include <cfenv>
#include <cmath>
#include <latch>

#include "runtime/executor.h"
#include "support/compile_text.h"

namespace graphmill {
namespace {

Tensor filled(const Shape& shape, double value) {
  return Tensor::from_doubles(ElementType::float32, shape, std::vector(element_count(shape), value));
}

const char* const fed_product = R"(%x = Input() {type=float32[rows, 64]}
%w = Input() {type=float32[64, columns]}
%y = MatMul(%x, %w)
Output(%y) {name="y"})";

TEST(FloatMode, EveryThreadOfALoopTakesTheCallersMode) {
  Workers workers(3);
  const auto check_threads = [&] {
    const FloatModeScope::Mode expected = FloatModeScope::current();
    std::latch all_started(3);
    workers.parallel_for(3, [&](int64_t /*task*/, int /*slot*/) {
      all_started.arrive_and_wait();
      EXPECT_EQ(FloatModeScope::current(), expected);
    });
  };
  {
    const FlushedSubnormals flushed;
    check_threads();
  }
  check_threads();
}

TEST(FloatMode, ProductsTakeSubnormalsForZeroOnEveryThread) {
  const Program program = compile_text(fed_product);
  for (const int threads : {1, 3}) {
    Executor executor(program, threads);
    const std::vector feeds = {filled({300, 64}, 1000), filled({64, 200}, 1e-40)};
    EXPECT_TRUE(identical(executor.run(feeds)[0], filled({300, 200}, 0)));
  }
}

TEST(FloatMode, ASubnormalTimesAHugeNumberCounts) {
  const Program program = compile_text(fed_product);
  Executor executor(program, 3);
  for (const auto& [left, right] : {std::pair(0x1p-130, 0x1p120), std::pair(0x1p120, 0x1p-130)}) {
    for (const int64_t rows : {3, 300}) {
      const std::vector feeds = {filled({rows, 64}, left), filled({64, 200}, right)};
      EXPECT_TRUE(identical(executor.run(feeds)[0], filled({rows, 200}, 0x1p-4)));
    }
  }
}

TEST(FloatMode, SubnormalWeightsCountOnlyAgainstHugeInputs) {
  const Program program = compile_text(R"(%x = Input() {type=float32[1, 1, 1, 2]}
%w = Constant() {value=float32[2, 1, 1, 1]{1e-40, -1e-40}}
%y = Conv(%x, %w)
Output(%y) {name="y"})");
  Executor executor(program, 1);
  const auto first_for = [&](double x) { return executor.run({{filled({1, 1, 1, 2}, x)}})[0].double_at(0); };
  EXPECT_EQ(first_for(1000), 0);
  EXPECT_NEAR(first_for(1e38), 0.01, 1e-6);
  EXPECT_EQ(first_for(HUGE_VAL), HUGE_VAL);
}

TEST(FloatMode, ActivationsAfterAProductKeepSubnormals) {
  for (const auto& [op, shape] : {std::pair("MatMul", Shape{1, 1}), std::pair("Conv", Shape{1, 1, 3, 3}),
                                  std::pair("Conv", Shape{1, 1, 3, 3, 3})}) {
    const Program program = compile_text(fmt::format(R"(%x = Input() {{type=float32{0}}}
%w = Input() {{type=float32{0}}}
%sums = {1}(%x, %w)
%y = Activate(%sums) {{activation=sigmoid}}
Output(%y) {{name="y"}})",
                                                     to_string(dims_of(shape)), op));
    const std::vector feeds = {filled(shape, 1), filled(shape, -90.0 / element_count(shape))};
    EXPECT_NEAR(Executor(program, 1).run(feeds)[0].double_at(0), 8.194e-40, 1e-42) << to_string(shape);
  }
}

TEST(FloatMode, ASubnormalGuardAfterAProductKeepsALogarithmFinite) {
  for (const auto& [op, shape] : {std::pair("MatMul", Shape{1, 1}), std::pair("Conv", Shape{1, 1, 1, 1})}) {
    for (const char* guard :
         {"Add(%sums, %tiny)", "Activate(%sums) {activation=clip, alpha=1e-40, beta=inf}"}) {
      const Program program = compile_text(fmt::format(R"(%x = Input() {{type=float32{0}}}
%w = Constant() {{value=float32{0}{{2}}}}
%tiny = Constant() {{value=float32[]{{1e-40}}}}
%sums = {1}(%x, %w)
%guarded = {2}
%y = Log(%guarded)
Output(%y) {{name="y"}})",
                                                       to_string(dims_of(shape)), op, guard));
      EXPECT_NEAR(Executor(program, 1).run({{filled(shape, 0)}})[0].double_at(0), -92.1034, 1e-3)
          << op << ' ' << guard;
    }
  }
}

TEST(FloatMode, TheCallersModeChangesNoResultAndIsLeftAsItWas) {
  const Program program = compile_text(R"(%x = Input() {type=float32[rows, 64]}
%w = Input() {type=float32[64, columns]}
%product = MatMul(%x, %w)
%tiny = Constant() {value=float32[]{1e-41}}
%y = Mul(%product, %tiny)
Output(%y) {name="y"})");
  const std::vector feeds = {filled({300, 64}, 0.1), filled({64, 200}, 0.7)};
  const Tensor expected = Executor(program, 1).run(feeds)[0];
  EXPECT_GT(expected.double_at(0), 0);

  Executor executor(program, 3);
  const FlushedSubnormals flushed;
  std::fesetround(FE_UPWARD);
  std::feclearexcept(FE_ALL_EXCEPT);
  const FloatModeScope::Mode mode = FloatModeScope::current();
  const Tensor found = executor.run(feeds)[0];
  EXPECT_EQ(std::fetestexcept(FE_ALL_EXCEPT), 0);
  EXPECT_EQ(FloatModeScope::current(), mode);
  std::fesetround(FE_TONEAREST);
  EXPECT_TRUE(identical(found, expected));
}

TEST(FloatMode, AFailureInsideAProductRestoresTheMode) {
  const Program program = compile_text(fed_product);
  const FloatModeScope::Mode mode = FloatModeScope::current();
  const std::vector feeds = {filled({300, 64}, 1), filled({64, 200}, 1)};
  const RunOptions options{.is_cancelled = [&] { return FloatModeScope::current() != mode; }};
  EXPECT_THROW(Executor(program, 1).run(feeds, options), Error);
  EXPECT_EQ(FloatModeScope::current(), mode);
}

}  // namespace
}  // namespace graphmill
