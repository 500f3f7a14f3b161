// Running a program with every check that tests can afford.
#pragma once

#include <gtest/gtest.h>

#include "plan/checker.h"
#include "runtime/executor.h"

namespace graphmill {

// Proves the memory plan, and runs twice: a run that damaged a feed or a weight would change the second.
inline std::vector<Tensor> checked_run(const Program& program, const std::vector<Tensor>& feeds) {
  Executor executor(program, 2);
  const std::vector<Tensor> first = executor.run(feeds);
  for (const auto& [part, layout] : executor.memory_layouts()) check_plan(*part, layout.shapes, layout);
  std::vector<Tensor> second = executor.run(feeds);
  for (size_t index = 0; index < first.size(); ++index)
    EXPECT_TRUE(identical(first[index], second[index])) << "a second run differs";
  return second;
}

}  // namespace graphmill
