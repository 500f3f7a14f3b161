#include "api/session/session.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <future>

#include "ir/text.h"
#include "ops/op_set.h"
#include "support/error_of.h"

namespace graphmill {
namespace {

constexpr const char* increment = R"(
%one = Constant() {value=int64[]{1}}
%old = ReadVariable() {name="n", type=int64[]}
%new = Add(%old, %one)
%done = AssignVariable(%new) {name="n", type=int64[]}
%watch = Summary(%old) {kind=scalar, name="n"}
)";

constexpr const char* doubling = R"(
%n = ReadVariable() {name="n", type=int64[]}
%twice = Add(%n, %n)
Output(%twice) {name="twice"}
)";

Tensor integer(int64_t value, ElementType type = ElementType::int64) {
  return Tensor::from_integers(type, {}, {value});
}

class SessionTest : public testing::TestWithParam<bool> {
 protected:
  SessionTest() {
    session.write_variable("n", integer(0));
    session.on_summary([this](int64_t step, std::span<const Summary> summaries) {
      for (const Summary& summary : summaries)
        reported += fmt::format("{}:{}={} ", step, summary.name, summary.value.integer_at(0));
    });
  }

  Session::GraphId add(const std::string& nodes) {
    return session.add(parse_graph("gmir 1\n" + nodes, all_ops()));
  }
  int64_t result_of(Session::GraphId graph, const NamedTensors& feeds = {}) {
    const NamedTensors results = session.run(graph, feeds);
    EXPECT_EQ(results.size(), 1);
    return results.at(0).second.integer_at(0);
  }
  int64_t count() const { return session.read_variable("n").integer_at(0); }

  std::string reported;
  Session session{{.pipeline = {.reference = GetParam(), .verify = true}}};
};

INSTANTIATE_TEST_SUITE_P(CompiledAndReference, SessionTest, testing::Bool());

TEST_P(SessionTest, EvaluationSeesWhatTrainingOrTheHostHasJustWritten) {
  const Session::GraphId evaluation = add(doubling);
  EXPECT_EQ(result_of(evaluation), 0);
  const TrainResult result = session.train(add(increment), {.max_steps = 3});
  EXPECT_EQ(result.steps, 3);
  EXPECT_EQ(result.stopped_by, StopReason::step_limit);
  EXPECT_EQ(result_of(evaluation), 6);
  session.write_variable("n", integer(10, ElementType::int32));
  EXPECT_EQ(result_of(evaluation), 20);
}

TEST_P(SessionTest, VariablesOutliveTheirGraphAndReadsAreCopies) {
  const Session::GraphId step = add(increment);
  const Tensor before = session.read_variable("n");
  session.run(step, {});
  session.remove(step);
  EXPECT_EQ(before.integer_at(0), 0);
  EXPECT_EQ(count(), 1);
  EXPECT_EQ(error_of([&] { session.run(step, {}); }), "the session has no graph 0");
}

TEST_P(SessionTest, AVariableKeepsOneType) {
  EXPECT_EQ(error_of([&] { add(R"(%n = ReadVariable() {name="n", type=float32[2]})"); }),
            "variable 'n' is float32[2] in this graph, but int64[] in the session");
  EXPECT_EQ(error_of([&] { session.write_variable("n", integer(1).reshaped({1})); }),
            "variable 'n' must be int64[], but is given the shape [1]");
  EXPECT_EQ(error_of([&] { session.read_variable("m"); }), "the session has no variable 'm'");
}

TEST_P(SessionTest, SummariesArriveOnEveryWayOfRunningWithTheValueBeforeTheUpdate) {
  const Session::GraphId step = add(increment);
  EXPECT_TRUE(session.run(step, {}).empty());
  session.train(step, {.max_steps = 2});
  std::promise<void> done;
  session.run_async(step, {}, [&](const NamedTensors&, const std::exception_ptr&) { done.set_value(); });
  done.get_future().wait();
  EXPECT_EQ(reported, "0:n=0 1:n=1 2:n=2 2:n=3 ");
}

TEST_P(SessionTest, CallbacksMayUseTheSession) {
  const Session::GraphId evaluation = add(doubling);
  std::vector<int64_t> seen;
  session.on_summary([&](int64_t, std::span<const Summary>) { seen.push_back(result_of(evaluation)); });
  session.train(
      add(increment),
      {.max_steps = 3, .on_save = [&](int64_t step) { seen.push_back(-step * count()); }, .save_every = 2});
  EXPECT_EQ(seen, (std::vector<int64_t>{2, 4, -4, 6, -9}));
}

TEST_P(SessionTest, ASummaryInABranchReportsWhenItRanAndInALoopOncePerTrip) {
  const Session::GraphId graph = add(R"(
graph @watched {
  %i = Input() {type=int64[]}
  %watch = Summary(%i) {kind=scalar, name="i"}
  %one = Constant() {value=int64[]{1}}
  %next = Add(%i, %one)
  Output(%next)
}
graph @same {
  %i = Input() {type=int64[]}
  Output(%i)
}
graph @is_small {
  %i = Input() {type=int64[]}
  %limit = Constant() {value=int64[]{3}}
  %goes_on = Less(%i, %limit)
  Output(%goes_on)
}
%p = Input() {type=bool[]}
%zero = Constant() {value=int64[]{0}}
%end = While(%zero) {graphs=[@is_small, @watched]}
%y = If(%p, %end) {graphs=[@watched, @same]}
Output(%y) {name="y"}
)");
  EXPECT_EQ(result_of(graph, {{"p", integer(0, ElementType::boolean)}}), 3);
  EXPECT_EQ(std::exchange(reported, {}), "0:i=0 0:i=1 0:i=2 ");
  EXPECT_EQ(result_of(graph, {{"p", integer(1, ElementType::boolean)}}), 4);
  EXPECT_EQ(reported, "0:i=0 0:i=1 0:i=2 0:i=3 ");
}

TEST_P(SessionTest, ADeadSummaryReportsNothing) {
  const Session::GraphId graph = add(R"(
%p = Input() {type=bool[]}
%x = Constant() {value=int64[]{5}}
%no, %yes = Switch(%x, %p)
%on_no = Summary(%no) {kind=scalar, name="no"}
%on_yes = Summary(%yes) {kind=scalar, name="yes"}
%y, %index = Merge(%no, %yes)
Output(%y) {name="y"}
)");
  session.run(graph, {{"p", integer(1, ElementType::boolean)}});
  EXPECT_EQ(reported, "0:yes=5 ");
}

TEST_P(SessionTest, HundredsOfSummariesOfOneNameArriveFromPortsAbove255) {
  constexpr int ports = 300;
  std::string parts;
  std::string summaries;
  std::string expected;
  std::vector<int64_t> values;
  for (int port = 0; port < ports; ++port) {
    parts += fmt::format("{}%p{}", port == 0 ? "" : ", ", port);
    summaries += fmt::format("%s{0} = Summary(%p{0}) {{kind=scalar, name=\"s\"}}\n", port);
    expected += fmt::format("0:s={} ", port);
    values.push_back(port);
  }
  const Session::GraphId graph = add(fmt::format(
      "%x = Input() {{type=int64[{0}]}}\n{1} = Split(%x) {{parts={0}}}\n{2}", ports, parts, summaries));
  EXPECT_TRUE(
      session.run(graph, {{"x", Tensor::from_integers(ElementType::int64, {ports}, values)}}).empty());
  EXPECT_EQ(reported, expected);
}

TEST_P(SessionTest, TheEndOfTheFeedsIsAResult) {
  int left = 2;
  const auto next = [&] { return left-- > 0 ? std::optional(NamedTensors()) : std::nullopt; };
  const TrainResult result = session.train(add(increment), {.next_feeds = next});
  EXPECT_EQ(result.steps, 2);
  EXPECT_EQ(result.stopped_by, StopReason::end_of_data);
}

TEST_P(SessionTest, CancellingStopsTrainingAfterItsStepAndSparesLaterCalls) {
  const Session::GraphId step = add(increment);
  const TrainResult result = session.train(step, {.on_step = [&](const auto&, auto) { session.cancel(); }});
  EXPECT_EQ(result.steps, 1);
  EXPECT_EQ(result.stopped_by, StopReason::cancelled);
  session.run(step, {});
  EXPECT_EQ(count(), 2);
}

TEST_P(SessionTest, CancellingFailsTheRunsThatWait) {
  const Session::GraphId step = add(increment);
  std::promise<void> is_queued;
  std::promise<bool> has_failed;
  session.run_async(step, {}, [&](const auto&, const auto&) {
    is_queued.get_future().wait();
    session.cancel();
  });
  session.run_async(step, {},
                    [&](const auto&, const auto& error) { has_failed.set_value(error != nullptr); });
  is_queued.set_value();
  EXPECT_TRUE(has_failed.get_future().get());
  EXPECT_EQ(count(), 1);
}

TEST_P(SessionTest, ThreadsTakeTurnsAndLoseNoUpdate) {
  session.on_summary({});
  const Session::GraphId step = add(increment);
  const auto train = [&] { session.train(step, {.max_steps = 500}); };
  const std::future<void> other = std::async(std::launch::async, train);
  train();
  other.wait();
  EXPECT_EQ(count(), 1000);
}

TEST_P(SessionTest, ACheckpointBringsBackVariablesStepsAndMarksWhileItIsReplaced) {
  const std::filesystem::path folder = testing::TempDir() + fmt::format("graphmill-session-{}", getpid());
  const std::string prefix = folder / "model";
  const Session::GraphId step = add(increment);
  session.train(step, {.max_steps = 2});
  session.write_mark("row", 64);
  session.save_checkpoint(prefix);

  Session other({});
  other.write_variable("n", integer(0));
  other.restore_checkpoint(prefix);
  session.train(step, {.max_steps = 1});
  session.save_checkpoint(prefix);
  std::filesystem::remove_all(folder);
  EXPECT_EQ(other.read_variable("n").integer_at(0), 2);
  EXPECT_EQ(other.steps(), 2);
  EXPECT_EQ(other.read_mark("row"), 64);
}

}  // namespace
}  // namespace graphmill
