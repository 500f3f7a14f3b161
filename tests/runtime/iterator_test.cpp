#include "ops/data/iterator.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>

#include "base/files.h"
#include "runtime/executor.h"
#include "support/compile_text.h"

namespace graphmill {
namespace {

constexpr std::string_view functions = R"(
graph @noise {
  %x = Input() {type=int64[]}
  %one = Constant() {value=int64[]{1}}
  %key = AdvanceCounter(%one) {name="noise"}
  %y = Cast(%key) {to=int64}
  %z = Squeeze(%y)
  %sum = Add(%x, %z)
  Output(%sum)
}
graph @shuffled_range {
  %n = Input() {type=int64[]}
  %one = Constant() {value=int64[]{1}}
  %seed = AdvanceCounter(%one) {name="seed"}
  %range = RangeDataset(%one, %n, %one)
  %shuffled = ShuffleDataset(%range, %n, %one, %seed, %one)
  Output(%shuffled)
}
graph @same {
  %x = Input() {type=handle[]}
  Output(%x)
}
)";

constexpr std::string_view numbers = R"(
%0 = Constant() {value=int64[]{0}}
%1 = Constant() {value=int64[]{1}}
%2 = Constant() {value=int64[]{2}}
%3 = Constant() {value=int64[]{3}}
%9 = Constant() {value=int64[]{9}}
%range = RangeDataset(%1, %9, %1)
%values = Constant() {value=string[5]{"a", "bc", "", "d", "e"}}
%rows = SliceDataset(%values)
)";

// An iterator over `%data`, as a new process has it once the initialiser has run.
class Started {
 public:
  explicit Started(const std::string& nodes, int threads = 1)
      : program_(
            compile_text(fmt::format("{}{}{}\n{}", functions, numbers, nodes,
                                     "%it = Iterator() {name=\"it\"}\n%made = MakeIterator(%data, %it)\n"))),
        resources_(*program_.state) {
    Executor(program_, 1).run({});
    resources_.threads = threads;
  }

  Iterator& iterator() const { return program_.state->named<Iterator>("it"); }

  std::vector<std::string> read(size_t most = SIZE_MAX) {
    std::vector<std::string> printed;
    while (printed.size() < most) {
      const std::optional<data::Element> element = iterator().next(resources_);
      if (!element) break;
      printed.emplace_back();
      for (const Tensor& component : *element) printed.back() += print_tensor(component, {});
    }
    return printed;
  }

 private:
  Program program_;
  Resources resources_;
};

void expect_exact_resumption(const std::string& nodes) {
  const std::vector<std::string> whole = Started(nodes).read();
  ASSERT_GT(whole.size(), 3U);
  for (const int threads : {1, 2}) {
    for (size_t stop = 0; stop <= whole.size(); ++stop) {
      Started first(nodes, threads);
      Started second(nodes, threads);
      first.read(stop);
      second.iterator().restore_position(first.iterator().save_position());
      const std::vector<std::string> rest(whole.begin() + stop, whole.end());
      EXPECT_EQ(first.read(), rest) << stop;
      EXPECT_EQ(second.read(), rest) << stop;
    }
  }
}

TEST(Iterator, ResumesShufflesAcrossEpochs) {
  expect_exact_resumption(R"(
%shuffled = ShuffleDataset(%rows, %3, %1, %2, %1)
%repeated = RepeatDataset(%shuffled, %9)
%data = BatchDataset(%repeated, %2, %0))");
}

TEST(Iterator, ResumesCachesAndRandomFunctions) {
  expect_exact_resumption(R"(
%noisy = MapDataset(%range) {graphs=[@noise]}
%cached = CacheDataset(%noisy)
%again = MapDataset(%cached) {graphs=[@noise]}
%data = RepeatDataset(%again, %2))");
}

TEST(Iterator, ResumesInsideInterleavedDatasets) {
  expect_exact_resumption("%data = InterleaveDataset(%range, %3, %2) {graphs=[@shuffled_range]}");
}

TEST(Iterator, ResumesWindowsAndUnbatching) {
  expect_exact_resumption(R"(
%windows = WindowDataset(%range, %3, %2, %1, %0)
%mixed = ShuffleDataset(%windows, %3, %1, %2, %1)
%flat = InterleaveDataset(%mixed, %1, %1) {graphs=[@same]}
%batches = BatchDataset(%flat, %3, %0)
%data = UnbatchDataset(%batches))");
}

TEST(Iterator, ResumesInsideFiles) {
  const std::string path = testing::TempDir() + fmt::format("graphmill-lines-{}", getpid());
  write_file(path, "one\r\n\n" + std::string(70'000, 'x') + "\nlast");
  expect_exact_resumption(fmt::format(R"(
%paths = Constant() {{value=string[2]{{"{0}", "{0}"}}}}
%plain = Constant() {{value=string[]{{""}}}}
%data = TextLineDataset(%paths, %plain))",
                                      path));
  std::filesystem::remove(path);
}

TEST(Iterator, RefusesAnotherDatasetsPositionAndKeepsItsOwn) {
  Started taken("%data = TakeDataset(%range, %3)");
  Started skipped("%data = SkipDataset(%range, %3)");
  skipped.read(1);
  EXPECT_THROW(skipped.iterator().restore_position(taken.iterator().save_position()), Error);
  EXPECT_EQ(skipped.read().size(), 4U);
}

TEST(Iterator, RefusesAPositionThatIsCutOff) {
  Started started("%data = ShuffleDataset(%range, %3, %1, %2, %1)");
  started.read(2);
  std::vector<Tensor> position = started.iterator().save_position();
  while (position[1].shape[0]-- > 0) EXPECT_THROW(started.iterator().restore_position(position), Error);
  EXPECT_EQ(started.read().size(), 6U);
}

TEST(Iterator, RaisesAnErrorAtTheReadThatMeetsIt) {
  for (const int threads : {1, 2}) {
    Started started("%data = CountedDataset(%range, %3)", threads);
    EXPECT_EQ(started.read(3).size(), 3U);
    EXPECT_THROW(started.read(1), Error);
  }
}

}  // namespace
}  // namespace graphmill
