#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>
#include <random>

#include "api/session/session.h"
#include "ir/text.h"
#include "ops/op_set.h"

namespace graphmill {
namespace {

// Symbolic and late shapes, a loop, a sequence and strings. `total` is twice the trips times the rows' sum.
constexpr const char* varied = R"(gmir 1
graph @more {
  %i = Input() {type=int32[]}
  %list = Input() {type=handle[]}
  %n = Input() {type=int32[]}
  %x = Input() {type=float32[*]}
  %more = Less(%i, %n)
  Output(%more)
}
graph @body {
  %i = Input() {type=int32[]}
  %list = Input() {type=handle[]}
  %n = Input() {type=int32[]}
  %x = Input() {type=float32[*]}
  %one = Constant() {value=int32[]{1}}
  %next = Add(%i, %one)
  %longer = SequencePush(%list, %x)
  Output(%next)
  Output(%longer)
}
%x = Input() {type=float32[rows]}
%n = Input() {type=int32[]}
%zero = Constant() {value=int32[]{0}}
%empty = SequenceNew(%zero) {type=float32[*]}
%twice = Add(%x, %x)
%trips, %list = While(%zero, %empty, %n, %twice) {graphs=[@more, @body]}
%all = SequenceGather(%list) {type=float32[?]}
%total = Reduce(%all) {reduction=sum}
%text = NumberToString(%total) {flag="0", width=40}
Output(%total) {name="total"}
Output(%text) {name="text"}
)";

// Two variables count up, once `size` elements have been summed.
constexpr const char* training = R"(gmir 1
%size = Input() {type=int64[1]}
%one = Constant() {value=int64[]{1}}
%wide = Expand(%one, %size)
%sum = Reduce(%wide) {reduction=sum}
%a = ReadVariable() {name="a", type=int64[]}
%next_a = Add(%a, %one)
%set_a = AssignVariable(%next_a) {name="a", type=int64[]}
%b = ReadVariable() {name="b", type=int64[]}
%next_b = Add(%b, %one)
%set_b = AssignVariable(%next_b) {name="b", type=int64[]}
Output(%sum) {name="sum"}
)";

constexpr int64_t mebibyte = 1 << 20;

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool is_sanitized = true;
#elif defined(__has_feature)
constexpr bool is_sanitized = __has_feature(address_sanitizer) || __has_feature(thread_sanitizer);
#else
constexpr bool is_sanitized = false;
#endif

int64_t resident_bytes() {
  int64_t size = 0;
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> size >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

template <typename Action>
std::optional<ErrorKind> failure_of(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.kind();
  }
  return std::nullopt;
}

struct Varied {
  explicit Varied(const RunLimits& limits = {}, bool reference = false)
      : session({.pipeline = {.reference = reference}, .limits = limits}) {}

  double total(int64_t rows, int64_t trips, const std::function<bool()>& is_cancelled = {}) {
    const NamedTensors feeds = {
        {"x", Tensor::from_doubles(ElementType::float32, {rows}, std::vector(rows, 0.5))},
        {"n", Tensor::from_integers(ElementType::int32, {}, {trips})}};
    return session.run(graph, feeds, is_cancelled).front().second.double_at(0);
  }

  Session session;
  Session::GraphId graph = session.add(parse_graph(varied, all_ops()));
};

TEST(LongRun, ResidentMemoryIsFlatOverAHundredThousandRunsOfRandomShapes) {
  if (is_sanitized) GTEST_SKIP() << "the sanitizer holds on to freed memory";
  Varied model;
  std::minstd_rand random(1);
  const auto resident_after = [&](int runs) {
    for (int run = 0; run < runs; ++run) {
      const auto rows = static_cast<int64_t>(1 + (random() % 2000));
      const auto trips = static_cast<int64_t>(1 + (random() % 4));
      EXPECT_EQ(model.total(rows, trips), rows * trips);
    }
    return resident_bytes();
  };
  const int64_t warm = resident_after(2000);
  // A leak of one small block in each run would be three times this.
  EXPECT_LT(resident_after(100'000) - warm, mebibyte);
}

TEST(LongRun, ReleasingMemoryLowersResidentMemory) {
  if (is_sanitized) GTEST_SKIP() << "the sanitizer holds on to freed memory";
  Varied model;
  EXPECT_EQ(model.total(1 << 20, 8), 1 << 23);
  const int64_t before = resident_bytes();
  model.session.release_memory();
  EXPECT_GT(before - resident_bytes(), 32 * mebibyte);
  EXPECT_EQ(model.total(3, 2), 6);
}

TEST(LongRun, ASessionWorksAfterEveryKindOfFailure) {
  constexpr int64_t endless = 0x7fffffff;
  for (const bool reference : {false, true}) {
    Varied small({.memory_bytes = mebibyte}, reference);
    Varied brief({.seconds = 0.05}, reference);
    Varied unlimited({}, reference);
    for (int round = 0; round < 2; ++round) {
      EXPECT_EQ(failure_of([&] { small.total(100, endless); }), ErrorKind::limit);
      EXPECT_EQ(failure_of([&] { small.total(mebibyte, 1); }), ErrorKind::limit);
      // What earlier runs have taken does not count against later ones.
      for (int run = 0; run < 20; ++run) EXPECT_EQ(small.total(20'000, 2), 40'000);
      EXPECT_EQ(failure_of([&] { brief.total(1, endless); }), ErrorKind::limit);
      int polls = 0;
      EXPECT_EQ(failure_of([&] { unlimited.total(5, endless, [&] { return ++polls > 50; }); }),
                ErrorKind::cancelled);
      EXPECT_EQ(unlimited.total(7, 3), 21);
      EXPECT_TRUE(failure_of([&] { unlimited.total(7, 0); }));
      EXPECT_EQ(unlimited.total(7, 3), 21);
    }
  }
}

TEST(LongRun, AStepThatMeetsTheMemoryLimitUpdatesNothing) {
  Session session({.limits = {.memory_bytes = mebibyte}});
  for (const char* name : {"a", "b"})
    session.write_variable(name, Tensor::from_integers(ElementType::int64, {}, {0}));
  const Session::GraphId graph = session.add(parse_graph(training, all_ops()));
  const auto step = [&](int64_t size) {
    session.run(graph, {{"size", Tensor::from_integers(ElementType::int64, {1}, {size})}});
  };
  step(10);
  EXPECT_EQ(failure_of([&] { step(mebibyte); }), ErrorKind::limit);
  step(10);
  for (const char* name : {"a", "b"}) EXPECT_EQ(session.read_variable(name).integer_at(0), 2);
}

}  // namespace
}  // namespace graphmill
