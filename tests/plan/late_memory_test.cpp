// The memory of values that are sized while running.
#include <gtest/gtest.h>

#include "plan/planned_text.h"
#include "runtime/step_observer.h"

namespace graphmill {
namespace {

const std::string places = R"(%x = Input() {type=float32[n]}
%places = NonZero(%x)
%a = Cast(%places) {to=float32}
%b = Neg(%a)
%c = Sub(%a, %b)
%y = Abs(%c)
Output(%y)
)";

class Addresses final : public StepObserver {
 public:
  void after(const ProgramRun& /*run*/, const Step& step, const KernelContext& context) override {
    by_op[step.op->name] = context.output().data;
  }

  std::map<std::string_view, void*> by_op;
};

TEST(LateMemory, AStepTakesOverOnlyAnInputThatNobodyElseNeeds) {
  PlannedText text(places);
  text.check({{100}});
  Addresses addresses;
  text.executor.run(text.feeds_of({{100}}), {.observer = &addresses});
  EXPECT_NE(addresses.by_op["Neg"], addresses.by_op["Cast"]);
  EXPECT_EQ(addresses.by_op["Sub"], addresses.by_op["Cast"]);
}

TEST(LateMemory, ALargeResultIsNotCopiedAndItsBlockComesBack) {
  PlannedText text(places);
  const std::vector<Tensor> feeds = text.feeds_of({{100'000}});
  Addresses addresses;
  std::vector<Tensor> first = text.executor.run(feeds, {.observer = &addresses});
  const void* memory = first[0].data;
  EXPECT_EQ(memory, addresses.by_op["Abs"]);
  const std::vector<Tensor> second = text.executor.run(feeds);
  EXPECT_NE(second[0].data, memory);
  EXPECT_TRUE(identical(first[0], second[0]));
  first.clear();
  EXPECT_EQ(text.executor.run(feeds)[0].data, memory);
  text.check({{10}});
  text.check({{200'000}});
}

}  // namespace
}  // namespace graphmill
