#include <gtest/gtest.h>

#include <filesystem>
#include <future>

#include "api/session/session.h"
#include "io/checkpoint_writer.h"
#include "support/error_of.h"

namespace graphmill {
namespace {

Tensor scalar_integer(int64_t value) {
  return Tensor::from_integers(ElementType::int64, {}, {value});
}

class CheckpointTest : public testing::Test {
 protected:
  ~CheckpointTest() override { std::filesystem::remove_all(folder); }

  // Once among the variables, and once in the progress.
  void save(int64_t number) {
    writer.write_variable("n", scalar_integer(number));
    writer.write_mark("n", number);
    writer.save_checkpoint(prefix);
  }

  const std::filesystem::path folder = testing::TempDir() + fmt::format("graphmill-checkpoint-{}", getpid());
  const std::string prefix = folder / "model";
  Session writer{{}};
};

TEST_F(CheckpointTest, OneThatIsOpenOutlastsASave) {
  save(1);
  Checkpoint checkpoint(prefix);
  save(2);
  EXPECT_EQ(checkpoint.read("n", ElementType::int64, std::nullopt).integer_at(0), 1);
}

TEST_F(CheckpointTest, TheProgressIsThatOfTheTensorsThoughASaveComesBetween) {
  save(1);
  Checkpoint checkpoint(prefix);
  save(2);
  ASSERT_TRUE(read_progress(checkpoint));
  EXPECT_EQ(checkpoint.read("n", ElementType::int64, std::nullopt).integer_at(0), 2);
}

TEST_F(CheckpointTest, RestoringBesideAWriterGivesWholeCheckpoints) {
  save(0);
  const std::future<void> saving = std::async(std::launch::async, [&] {
    for (int number = 1; number < 40; ++number) save(number);
  });
  while (saving.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
    Session reader({});
    reader.write_variable("n", scalar_integer(-1));
    reader.restore_checkpoint(prefix);
    ASSERT_EQ(reader.read_mark("n"), reader.read_variable("n").integer_at(0));
  }
}

TEST_F(CheckpointTest, ASessionDoesNotSaveWhereAnotherIsWriting) {
  const CheckpointLock lock(prefix);
  EXPECT_NE(error_of([&] { writer.save_checkpoint(prefix, true); }).find("in use"), std::string::npos);
}

}  // namespace
}  // namespace graphmill
