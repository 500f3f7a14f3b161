// Ops on strings, and the counting of n-grams.
#include "ops/strings/strings.h"

#include <algorithm>

#include "import/onnx/converters.h"
#include "ops/common/size_rules.h"
#include "ops/indexing/scatter.h"
#include "ops/strings/text_features.h"

namespace graphmill::onnx {
namespace {

Term string_concat(NodeContext& node) {
  const Term first = node.input(0).expand(node.input(1).shape());
  const Term second = node.input(1).expand(node.input(0).shape());
  return node.add(ops::string_join, {first, second});
}

Term regex_full_match(NodeContext& node) {
  return node.add(ops::regex_match, {node.input(0), node.string(node.text("pattern"))});
}

Term string_split(NodeContext& node) {
  return node.add_with_outputs(
      ops::string_split, {node.input(0), node.string(node.text("delimiter", ""))},
      StringSplitAttributes{.max_splits = node.integer("maxsplit", -1), .trims = true, .is_dense = true});
}

Term string_normalizer(NodeContext& node) {
  const std::string locale = node.text("locale", "");
  // These alone have other rules for the case of a letter.
  if (locale.starts_with("tr") || locale.starts_with("az"))
    fail(ErrorKind::unsupported, "the locale '{}' is not supported", locale);
  const std::vector<std::string>& stop_words = node.texts("stopwords");
  const auto change = node.choice<CaseChange>(
      "case_change_action",
      {{"NONE", CaseChange::none}, {"LOWER", CaseChange::lower}, {"UPPER", CaseChange::upper}});
  return node.add(ops::normalise_words,
                  {node.input(0), node.constant(Tensor::from_strings({std::ssize(stop_words)}, stop_words))},
                  NormaliseWordsAttributes{.change = change, .heeds_case = node.flag("is_case_sensitive")});
}

Tensor tensor_of(const Shape& shape, const std::vector<int64_t>& items) {
  return Tensor::from_integers(ElementType::int64, shape, items);
}

Tensor tensor_of(const Shape& shape, const std::vector<std::string>& items) {
  return Tensor::from_strings(shape, items);
}

// `pool` has n-grams of one length, and `columns` has an entry for each.
template <typename Item>
Term count_one_length(NodeContext& node, Term x, std::span<const Item> pool, std::span<const int64_t> columns,
                      CountNgramsAttributes attributes) {
  const int64_t count = std::ssize(columns);
  const int64_t length = std::ssize(pool) / count;
  const auto ngram = [&](int64_t row) { return pool.subspan(row * length, length); };
  Shape order = counting(0, count);
  std::ranges::stable_sort(order, std::ranges::lexicographical_compare, ngram);
  std::vector<Item> sorted_pool;
  Shape sorted_columns;
  for (const int64_t row : order) {
    std::ranges::copy(ngram(row), std::back_inserter(sorted_pool));
    sorted_columns.push_back(columns[row]);
  }
  return node.add(ops::count_ngrams,
                  {x, node.constant(tensor_of({count, length}, sorted_pool)), node.vector(sorted_columns)},
                  attributes);
}

template <typename Item>
Term count_ngrams(NodeContext& node, Term x, std::span<const Item> pool, int64_t width) {
  const std::span<const int64_t> starts = node.integer_span("ngram_counts");
  std::span<const int64_t> columns = node.integer_span("ngram_indexes");
  const int64_t shortest = node.integer("min_gram_length");
  const int64_t longest = node.integer("max_gram_length");
  const CountNgramsAttributes attributes{.columns = width, .max_skips = node.integer("max_skip_count")};
  if (attributes.max_skips < 0) fail(ErrorKind::bad_model, "max_skip_count is negative");
  Term total;
  for (int64_t length = 1; length <= std::ssize(starts); ++length) {
    const int64_t begin = starts[length - 1];
    const int64_t end = length < std::ssize(starts) ? starts[length] : std::ssize(pool);
    if (begin < 0 || begin > end || end > std::ssize(pool) || (end - begin) % length != 0 ||
        (end - begin) / length > std::ssize(columns)) {
      fail(ErrorKind::bad_model, "ngram_counts does not fit the pool and ngram_indexes");
    }
    const int64_t count = (end - begin) / length;
    if (count > 0 && length >= shortest && length <= longest) {
      const Term counts =
          count_one_length(node, x, pool.subspan(begin, end - begin), columns.first(count), attributes);
      total = total != nullptr ? total + counts : counts;
    }
    columns = columns.subspan(count);
  }
  if (total != nullptr) return total;
  return node.add(ops::count_ngrams,
                  {x, node.constant(tensor_of({0, 1}, std::vector<Item>())), node.vector({})}, attributes);
}

// The weights are listed in the order of the pool.
Term column_weights(NodeContext& node, const std::vector<double>& weights, int64_t width) {
  const Shape columns = node.integers("ngram_indexes");
  if (weights.size() != columns.size())
    fail(ErrorKind::bad_model, "there are {} weights for {} n-grams", weights.size(), columns.size());
  std::map<int64_t, double> by_column;
  for (size_t index = 0; index < weights.size(); ++index) {
    if (by_column.try_emplace(columns[index], weights[index]).first->second != weights[index])
      fail(ErrorKind::unsupported, "n-grams that share a column must have one weight");
  }
  const Term listed =
      node.constant(Tensor::from_doubles(ElementType::float32, {std::ssize(weights)}, weights));
  const Term zeros = listed.scalar(0).expand({width});
  return node.add(ops::scatter, {zeros, node.vector(columns), listed});
}

Term tf_idf_vectorizer(NodeContext& node) {
  const std::span<const int64_t> columns = node.integer_span("ngram_indexes");
  if (columns.empty()) fail(ErrorKind::bad_model, "ngram_indexes is empty");
  require_size(std::ranges::max(columns), "an entry of ngram_indexes");
  const int64_t width = std::ranges::max(columns) + 1;
  const Term x = node.input(0);
  Term counts = x.element() == ElementType::string
                    ? count_ngrams(node, x, std::span(node.texts("pool_strings")), width)
                    : count_ngrams(node, x.cast(ElementType::int64), node.integer_span("pool_int64s"), width);
  enum class Mode : std::uint8_t { counts, weights, both };
  const auto mode =
      node.choice<Mode>("mode", {{"TF", Mode::counts}, {"IDF", Mode::weights}, {"TFIDF", Mode::both}});
  if (mode == Mode::weights) counts = min(counts, 1);
  const std::vector<double> weights = node.reals("weights");
  if (mode == Mode::counts || weights.empty()) return counts;
  return counts * column_weights(node, weights, width);
}

}  // namespace

ConverterTable string_converters() {
  return {
      {"RegexFullMatch", regex_full_match},    {"StringConcat", string_concat},
      {"StringNormalizer", string_normalizer}, {"StringSplit", string_split},
      {"TfIdfVectorizer", tf_idf_vectorizer},
  };
}

}  // namespace graphmill::onnx
