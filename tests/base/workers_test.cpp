#include "base/workers.h"

#include <gtest/gtest.h>

#include <atomic>
#include <thread>
#include <vector>

#include "base/error.h"

namespace graphmill {
namespace {

void expect_each_task_once(Workers& workers, int tasks) {
  std::vector<int> visits(tasks);
  std::vector<std::atomic<int>> busy(workers.count());
  workers.parallel_for(tasks, [&](std::int64_t task, int slot) {
    EXPECT_EQ(busy.at(slot)++, 0);
    ++visits[task];
    --busy[slot];
  });
  EXPECT_EQ(visits, std::vector<int>(tasks, 1));
}

TEST(Workers, RunsEachTaskOnceAndGivesEachThreadItsOwnSlot) {
  Workers workers(3);
  for (int tasks = 0; tasks < 200; ++tasks) expect_each_task_once(workers, tasks);
}

TEST(Workers, ServesSeveralCallersAtOnce) {
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) {
    caller = std::jthread([] {
      Workers workers(2);
      for (int round = 0; round < 500; ++round) expect_each_task_once(workers, 37);
    });
  }
}

TEST(Workers, HandsAFailureToTheCallerAndStaysUsable) {
  Workers workers(2);
  const auto failing = [](std::int64_t task, int /*slot*/) {
    if (task == 70) fail(ErrorKind::bad_input, "task {}", task);
  };
  EXPECT_THROW(workers.parallel_for(100, failing), Error);
  expect_each_task_once(workers, 100);
}

}  // namespace
}  // namespace graphmill
