#include <gtest/gtest.h>

#include <filesystem>

#include "base/files/files.h"
#include "ops/elementwise/unary.h"
#include "report/verification.h"

namespace graphmill {
namespace {

bool drop_sine(Node& node, Rewriter& rewriter) {
  if (!node.is(ops::sin)) return false;
  rewriter.replace(node, node.input(0));
  return true;
}

const Pass no_sine{.name = "no-sine", .rewrite = drop_sine};

// Each run as it reaches its last step, and the first difference.
std::vector<std::string> events_of_verifying(std::vector<const Pass*> extra_passes) {
  const std::string path =
      testing::TempDir() + testing::UnitTest::GetInstance()->current_test_info()->name() + ".gmir";
  write_file(path, R"(gmir 1
    %x = Input() {type=float32[2]}
    %sine = Sin(%x)
    %y = Exp(%sine)
    Output(%y) {name="y"})");
  std::vector<std::string> events;
  VerifyOptions options = {
      .pipeline = {.disabled = {"fuse-elementwise"}, .extra_passes = std::move(extra_passes)}};
  options.feeds_for = [](const Program&) {
    return NamedTensors{{"x", Tensor::from_doubles(ElementType::float32, {2}, {1, 2})}};
  };
  options.pipeline.on_progress = [&](std::string_view activity, size_t done, size_t total) {
    if (done > 0 && done == total) events.emplace_back(activity);
  };
  options.on_first_difference = [&](const Verification& so_far) {
    events.push_back(so_far.first_difference()->name + " differs");
  };
  verify_model(path, {}, options);
  std::filesystem::remove(path);
  return events;
}

TEST(VerificationProgress, HasTwoRunsWhereAllAgrees) {
  EXPECT_EQ(events_of_verifying({}),
            (std::vector<std::string>{"running the compiled model, step", "running the reference, step"}));
}

TEST(VerificationProgress, TellsTheFirstDifferenceBeforeAnyFurtherRun) {
  const std::vector<std::string> events = events_of_verifying({&no_sine});
  ASSERT_GT(events.size(), 7);
  EXPECT_EQ(events[2], "y differs");
  EXPECT_EQ(events[3], "running the reference with noise (1 of up to 3), step");
  EXPECT_EQ(events[6], "running the reference again, step");
  EXPECT_EQ(events[7], "running trial 1, step");
}

}  // namespace
}  // namespace graphmill
