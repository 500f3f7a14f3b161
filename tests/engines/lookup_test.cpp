#include <algorithm>

#include "ops/indexing/search.h"
#include "ops/strings/text_features.h"
#include "twin.h"

namespace graphmill {
namespace {

// Digits sort as strings just as they do as numbers, and 0 stands for the empty string.
Tensor keys_of(bool as_strings, const Shape& shape, const std::vector<int64_t>& digits) {
  if (!as_strings) return Tensor::from_integers(ElementType::int64, shape, digits);
  std::vector<std::string> texts;
  texts.reserve(digits.size());
  for (const int64_t digit : digits) texts.emplace_back(3 * digit, static_cast<char>('0' + digit));
  return Tensor::from_strings(shape, texts);
}

std::vector<int64_t> random_digits(Random& random, int64_t count, int64_t highest) {
  std::vector<int64_t> digits(count);
  std::ranges::generate(digits, [&] { return random.integer(0, highest); });
  return digits;
}

TEST(Lookup, FindsTheFirstEqualKeyOrNone) {
  Random random(1);
  for (int trial = 0; trial < 40; ++trial) {
    const bool as_strings = random.coin();
    std::vector<int64_t> keys = random_digits(random, random.integer(0, 12), 9);
    std::ranges::sort(keys);
    const Shape shape = {random.integer(0, 3), random.pick({1, 7, 3000})};
    EXPECT_TRUE(matches_twin("lookup", ops::search_sorted,
                             {as_constant(keys_of(as_strings, {std::ssize(keys)}, keys)),
                              keys_of(as_strings, shape, random_digits(random, element_count(shape), 9))},
                             SearchSortedAttributes{.is_exact = true}, exact));
  }
}

TEST(Lookup, LeavesUnsortedKeysToThePlainKernel) {
  EXPECT_FALSE(is_offered("lookup", ops::search_sorted,
                          {as_constant(keys_of(true, {3}, {1, 3, 2})), keys_of(true, {1}, {2})},
                          SearchSortedAttributes{.is_exact = true}));
}

TEST(Lookup, CountsNgramsWithSkipsAndSharedColumns) {
  Random random(2);
  for (int trial = 0; trial < 60; ++trial) {
    const bool as_strings = random.coin();
    const int64_t length = random.integer(1, 3);
    const int64_t count = random.integer(0, 10);
    std::vector<std::vector<int64_t>> rows(count);
    std::ranges::generate(rows, [&] { return random_digits(random, length, 2); });
    std::ranges::sort(rows);
    std::vector<int64_t> ngrams;
    for (const auto& row : rows) ngrams.insert(ngrams.end(), row.begin(), row.end());
    const Shape shape = {random.pick({0, 1, 50}), random.pick({0, 1, 2, 40})};
    EXPECT_TRUE(matches_twin("lookup", ops::count_ngrams,
                             {keys_of(as_strings, shape, random_digits(random, element_count(shape), 3)),
                              as_constant(keys_of(as_strings, {count, length}, ngrams)),
                              as_constant(keys_of(false, {count}, random_digits(random, count, 5)))},
                             CountNgramsAttributes{.columns = 6, .max_skips = random.integer(0, 3)}, exact));
  }
}

}  // namespace
}  // namespace graphmill
