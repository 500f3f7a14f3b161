#include "ir/dim.h"

#include <gtest/gtest.h>

#include <limits>
#include <random>

#include "ir/text/scanner.h"

namespace graphmill {
namespace {

std::string canonical(std::string_view text) {
  return to_string(Scanner(text).dim());
}

TEST(Dim, HasOneCanonicalForm) {
  EXPECT_EQ(canonical("b*2 + a*b + 1 - b"), "a*b + b + 1");
  EXPECT_EQ(canonical("a - a"), "0");
  EXPECT_EQ(canonical("floor_divide(768*a*b, 12*b*a)"), "64");
  EXPECT_EQ(canonical("floor_divide(6*a*b + 6*a, 2*b + 2)"), "3*a");
  EXPECT_EQ(canonical("floor_divide(4*a + 7, 2)"), "2*a + 3");
  EXPECT_EQ(canonical("floor_divide(floor_divide(a + 1, 2) + 1, 2)"), "floor_divide(a + 3, 4)");
  EXPECT_EQ(canonical("min(a, 9223372036854775807)"), "a");
  EXPECT_EQ(canonical("max(min(a, 512, a), 0)"), "min(512, a)");
  EXPECT_EQ(canonical("broadcast(broadcast(b, a), 1, b)"), "broadcast(a, b)");
  EXPECT_EQ(canonical("broadcast(a, min(a, 512))"), "a");
}

TEST(Dim, UnknownEqualsNothingAndDiffersFromNothing) {
  const Dim unknown = Dim::unknown();
  EXPECT_FALSE(unknown == Dim::unknown());
  EXPECT_FALSE(differ(unknown, 3));
  EXPECT_FALSE(differ(Dim::symbol("a"), Dim::symbol("b")));
  EXPECT_TRUE(differ(Dim::symbol("a"), -1));
}

TEST(Dim, OverflowAndDivisionByZeroGiveUnknown) {
  const Dim largest = std::numeric_limits<int64_t>::max();
  EXPECT_FALSE((largest + 1).is_known());
  EXPECT_FALSE((largest * Dim::symbol("a") * 2).is_known());
  EXPECT_FALSE(floor_divide(std::numeric_limits<int64_t>::min(), -1).is_known());
  EXPECT_FALSE(floor_divide(Dim::symbol("a"), 0).is_known());
}

// The same expression, built on symbols and computed on the numbers that they stand for.
struct Pair {
  Dim symbolic;
  Dim number;
};

Pair random_expression(std::mt19937& random, const Bindings& bindings, int depth) {
  if (depth == 0) {
    const auto& [name, size] = bindings[random() % bindings.size()];
    const int64_t constant = static_cast<int64_t>(random() % 13) - 4;
    return random() % 2 == 0 ? Pair{Dim::symbol(name), size} : Pair{constant, constant};
  }
  const Pair left = random_expression(random, bindings, depth - 1);
  const Pair right = random_expression(random, bindings, static_cast<int>(random() % depth));
  const std::vector<Dim (*)(const Dim&, const Dim&)> functions = {operator+,    operator-, operator*,
                                                                  floor_divide, min,       max};
  const auto function = functions[random() % functions.size()];
  return {function(left.symbolic, right.symbolic), function(left.number, right.number)};
}

TEST(Dim, SimplifyingKeepsValueAndBoundsAndTextReadsBack) {
  std::mt19937 random(1);
  for (int round = 0; round < 5000; ++round) {
    const Bindings bindings = {{"a", random() % 9}, {"b c", random() % 40}};
    const auto [symbolic, number] = random_expression(random, bindings, 4);
    if (!number.is_known() || !symbolic.is_known()) continue;
    SCOPED_TRACE(to_string(symbolic));
    ASSERT_EQ(to_string(symbolic.evaluate(bindings)), to_string(number));
    ASSERT_LE(symbolic.lowest(), number.value());
    ASSERT_GE(symbolic.highest(), number.value());
    ASSERT_EQ(canonical(to_string(symbolic)), to_string(symbolic));
  }
}

}  // namespace
}  // namespace graphmill
