#include "base/files/path_lock.h"

#include <gtest/gtest.h>
#include <sys/wait.h>

#include <atomic>
#include <filesystem>
#include <thread>

namespace graphmill {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

class PathLockTest : public testing::TestWithParam<PathLock::Means> {
 protected:
  PathLockTest() { fs::create_directories(folder); }
  ~PathLockTest() override { fs::remove_all(folder); }

  bool is_free(const char* name) const { return PathLock(folder / name, GetParam()).try_lock_for(0ms); }

  const fs::path folder = testing::TempDir() + "graphmill-lock-" + std::to_string(getpid());
};

INSTANTIATE_TEST_SUITE_P(BothMeans, PathLockTest,
                         testing::Values(PathLock::Means::folder, PathLock::Means::file));

TEST_P(PathLockTest, HoldsOneNameAndLeavesNoTrace) {
  {
    PathLock lock(folder / "model", GetParam());
    ASSERT_TRUE(lock.try_lock_for(0ms));
    EXPECT_FALSE(is_free("model"));
    EXPECT_FALSE(is_free("./model"));
    EXPECT_TRUE(is_free("other"));
  }
  EXPECT_TRUE(is_free("model"));
  EXPECT_TRUE(fs::is_empty(folder));
}

TEST_P(PathLockTest, EndsWithItsProcess) {
  const pid_t child = fork();
  if (child == 0) {
    PathLock lock(folder / "model", GetParam());
    _exit(lock.try_lock_for(0ms) ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(is_free("model"));
  EXPECT_TRUE(fs::is_empty(folder));
}

TEST_P(PathLockTest, NeverHasTwoHolders) {
  std::atomic<int> holders = 0;
  const auto contend = [&] {
    for (int round = 0; round < 300; ++round) {
      PathLock lock(folder / "model", GetParam());
      ASSERT_TRUE(lock.try_lock_for(1min));
      EXPECT_EQ(++holders, 1);
      std::this_thread::yield();
      --holders;
    }
  };
  const std::jthread first(contend);
  const std::jthread second(contend);
  contend();
}

}  // namespace
}  // namespace graphmill
