// Work that is done once for each binding.
#include <gtest/gtest.h>

#include "plan/planned_text.h"
#include "runtime/step_observer.h"
#include "support/error_of.h"

namespace graphmill {
namespace {

const std::string positions = R"(%x = Input() {type=float32[n]}
%zero = Constant() {value=int64[]{0}}
%one = Constant() {value=int64[]{1}}
%size = ShapeValue() {element=int64, shape=[], contents=[n]}
%ids = Range(%zero, %size, %one)
%floats = Cast(%ids) {to=float32}
%waves = Sin(%floats) in_place(0)
%a = Neg(%x)
%sum = Add(%waves, %a) in_place(0)
%y = Abs(%sum)
Output(%y)
)";

// Counts the calls of an op, and may fail before the first.
class CallCounter final : public StepObserver {
 public:
  explicit CallCounter(std::string_view op, bool fails = false) : op_(op), fails_(fails) {}

  void before(const ProgramRun& /*run*/, const Step& step, const KernelContext& /*context*/) override {
    if (step.op->name != op_) return;
    if (fails_) fail(ErrorKind::cancelled, "stopped");
    ++calls;
  }

  int calls = 0;

 private:
  std::string_view op_;
  bool fails_;
};

TEST(KeptValues, AreComputedOnceForEachBinding) {
  PlannedText text(positions);
  CallCounter counter("Sin");
  for (const int64_t size : {5, 5, 5, 9, 9, 5}) {
    text.executor.run(text.feeds_of({{size}}), {.observer = &counter});
    text.check({{size}});
  }
  EXPECT_EQ(counter.calls, 3);
  EXPECT_EQ(text.buffer_of("sum"), text.buffer_of("a"));
}

TEST(KeptValues, AreComputedAgainAfterARunThatStopped) {
  PlannedText text(positions);
  CallCounter stopper("Sin", true);
  EXPECT_THROW(text.executor.run(text.feeds_of({{5}}), {.observer = &stopper}), Error);
  text.check({{5}});
}

TEST(KeptValues, AreComputedAgainUnderAMemoryLimitAndAfterARelease) {
  PlannedText text(positions);
  CallCounter counter("Sin");
  text.check({{5}});
  text.executor.run(text.feeds_of({{5}}), {.observer = &counter, .limits = {.memory_bytes = 1 << 20}});
  text.executor.release_memory();
  text.executor.run(text.feeds_of({{5}}), {.observer = &counter});
  EXPECT_EQ(counter.calls, 2);
  text.check({{5}});
}

TEST(KeptValues, ALargeOneIsComputedOnEveryRun) {
  PlannedText text(positions);
  text.check({{1 << 20}});
  text.check({{1 << 20}});
  EXPECT_EQ(text.duty_of("waves"), Duty::every_run);
  EXPECT_EQ(text.duty_of("size"), Duty::first_run);
}

TEST(KeptValues, AResultIsComputedOnEveryRunFromWhatIsKept) {
  PlannedText text(positions + R"(Output(%waves) {name="waves"})");
  text.check({{5}});
  text.check({{5}});
  EXPECT_EQ(text.duty_of("waves"), Duty::every_run);
  EXPECT_EQ(text.duty_of("ids"), Duty::first_run);
}

TEST(KeptValues, AVariableIsAssignedOnEveryRun) {
  PlannedText text(R"(%x = Input() {type=float32[2]}
%c = Constant() {value=float32[2]{1, 2}}
%start = Neg(%c)
%reset = AssignVariable(%start) {name="v", type=float32[2]}
%old = ReadVariable() {name="v", type=float32[2]} after(%reset)
%sum = Add(%old, %x)
%set = AssignVariable(%sum) {name="v", type=float32[2]} after(%old)
%new = ReadVariable() {name="v", type=float32[2]} after(%set)
Output(%new))");
  for (int run = 0; run < 3; ++run) text.check({{2}});
}

TEST(KeptValues, ALoopBodyComputesThemOnItsFirstTrip) {
  PlannedText text(R"(graph @more {
%i = Input() {type=int32[]}
%x = Input() {type=float32[n]}
%limit = Constant() {value=int32[]{4}}
%more = Less(%i, %limit)
Output(%more)
}
graph @body {
%i = Input() {type=int32[]}
%x = Input() {type=float32[n]}
%one = Constant() {value=int32[]{1}}
%size = ShapeValue() {element=int64, shape=[], contents=[n]}
%float = Cast(%size) {to=float32}
%wave = Sin(%float)
%next = Add(%i, %one)
%y = Add(%x, %wave)
Output(%next)
Output(%y)
}
%x = Input() {type=float32[n]}
%zero = Constant() {value=int32[]{0}}
%count, %y = While(%zero, %x) {graphs=[@more, @body]}
Output(%y))");
  CallCounter counter("Sin");
  for (const int64_t size : {3, 3, 4}) {
    text.executor.run(text.feeds_of({{size}}), {.observer = &counter});
    text.check({{size}});
  }
  EXPECT_EQ(counter.calls, 2);
}

TEST(Checker, CatchesAKeptValueThatIsLostOrStale) {
  PlannedText text(positions);
  text.check({{5}});
  BoundLayout stale = text.layout();
  stale.duties[text.step_of("a")] = Duty::first_run;
  EXPECT_EQ(error_of([&] { check_plan(text.program, stale.shapes, stale); }),
            "unsafe memory plan: node 'a' (Neg): runs only once, but may give other values");
  BoundLayout lost = text.layout();
  lost.blocks[text.program.buffers.size() + text.step_of("y")] = lost.blocks[text.buffer_of("waves")];
  EXPECT_EQ(error_of([&] { check_plan(text.program, lost.shapes, lost); }),
            "unsafe memory plan: node 'y' (Abs): overwrites 'waves', which is kept from the first run");
}

}  // namespace
}  // namespace graphmill
