#include "ops/strings/text_features.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "base/pacer.h"
#include "base/utf8.h"
#include "ir/op_rules.h"
#include "ops/common/heap.h"
#include "ops/common/size_rules.h"

namespace graphmill {
namespace {

std::string change_case(std::string_view text, CaseChange change) {
  if (change == CaseChange::none) return std::string(text);
  return change == CaseChange::lower ? to_lower_case(text) : to_upper_case(text);
}

void infer_normalise(TypeContext& context) {
  TensorType words{ElementType::string, context.input(0).shape};
  require_element(context.input(0), ElementType::string, "the input");
  require_element(context.input(1), ElementType::string, "the stop words");
  if (words.has_rank(2)) {
    words.shape->front() = require_equal(words.dim(0), 1, "the number of rows");
  } else {
    require_rank(words, 1, "the input");
  }
  if (words.shape) words.shape->back() = Dim::unknown();
  context.add_output(words);
}

void run_normalise(KernelContext& context) {
  const auto& fields = context.attributes<NormaliseWordsAttributes>();
  const TensorView& words = context.input(0);
  const CaseChange folding = fields.heeds_case ? CaseChange::none : CaseChange::lower;
  std::unordered_set<std::string> stop_words;
  for (int64_t index = 0; index < context.input(1).size(); ++index) {
    stop_words.insert(change_case(context.input(1).string_at(index), folding));
  }
  std::vector<StringElement> kept;
  const int64_t count = words.size();
  kept.reserve(count);
  for (int64_t index = 0; index < count; ++index) {
    if (!stop_words.empty() && stop_words.contains(change_case(words.string_at(index), folding))) continue;
    kept.push_back(new_string(context, change_case(words.string_at(index), fields.change)));
  }
  if (kept.empty()) kept.push_back(nullptr);
  Shape shape = words.shape;
  shape.back() = std::ssize(kept);
  std::ranges::copy(kept, context.allocate_output(0, shape).as<StringElement>());
}

void infer_count(TypeContext& context) {
  const TensorType& items = context.input(0);
  const TensorType& ngrams = context.input(1);
  if (items.element != ElementType::string) require_element(items, ElementType::int64, "the items");
  if (items.has_rank(0)) fail(ErrorKind::bad_model, "the items must have an axis");
  require_element(ngrams, items.element, "the n-grams");
  require_rank(ngrams, 2, "the n-grams");
  require_element(context.input(2), ElementType::int64, "the columns");
  require_rank(context.input(2), 1, "the columns");
  if (ngrams.shape) require_size(ngrams.dim(1) - 1, "the length of an n-gram, less 1,");
  if (ngrams.shape && context.input(2).shape)
    require_equal(context.input(2).dim(0), ngrams.dim(0), "the number of columns");
  std::optional<Dims> shape = items.shape;
  if (shape) shape->back() = context.attributes<CountNgramsAttributes>().columns;
  context.add_output(checked_type(ElementType::float32, shape));
}

// Orders the n-gram of that row against the items at first, first + step and so on.
std::strong_ordering compare(const TensorView& ngrams, int64_t row, const TensorView& items, int64_t first,
                             int64_t step) {
  const int64_t length = ngrams.shape[1];
  for (int64_t place = 0; place < length; ++place) {
    const int64_t left = row * length + place;
    const int64_t right = first + place * step;
    const std::strong_ordering order = items.type == ElementType::string
                                           ? ngrams.string_at(left) <=> items.string_at(right)
                                           : ngrams.as<int64_t>()[left] <=> items.as<int64_t>()[right];
    if (std::is_neq(order)) return order;
  }
  return std::strong_ordering::equal;
}

std::optional<int64_t> find_ngram(const TensorView& ngrams, const TensorView& items, int64_t first,
                                  int64_t step) {
  const auto rows = std::views::iota(int64_t{0}, ngrams.shape[0]);
  const auto found = std::ranges::partition_point(
      rows, [&](int64_t row) { return std::is_lt(compare(ngrams, row, items, first, step)); });
  if (found == rows.end() || std::is_neq(compare(ngrams, *found, items, first, step))) return std::nullopt;
  return *found;
}

void run_count(KernelContext& context) {
  const auto& fields = context.attributes<CountNgramsAttributes>();
  const TensorView& items = context.input(0);
  const TensorView& ngrams = context.input(1);
  auto* counts = context.output().as<float>();
  std::fill_n(counts, context.output().size(), 0);
  const int64_t length = items.shape.back();
  const int64_t gaps = ngrams.shape[1] - 1;
  const int64_t longest_step = gaps == 0 ? 1 : std::min(fields.max_skips, length) + 1;
  Pacer pacer;
  for (int64_t first = 0, count = items.size(); first < count; ++first) {
    for (int64_t step = 1; step <= longest_step && first % length + gaps * step < length; ++step) {
      pacer.count();
      const std::optional<int64_t> row = find_ngram(ngrams, items, first, step);
      if (!row) continue;
      const int64_t column = context.input(2).as<int64_t>()[*row];
      if (column < 0 || column >= fields.columns) fail(ErrorKind::bad_model, "there is no column {}", column);
      ++counts[first / length * fields.columns + column];
    }
  }
}

}  // namespace

constinit const Op ops::normalise_words = {
    .name = "NormaliseWords",
    .summary = "The UTF-8 words that are no stop words, in another case if wanted.",
    .inputs = "words, stop_words",
    .default_attributes = defaults_of<NormaliseWordsAttributes>,
    .infer = infer_normalise,
    .kernel = run_normalise,
    .axes = rules::opaque};
constinit const Op ops::count_ngrams = {
    .name = "CountNgrams",
    .summary = "How often each of the sorted n-grams occurs along the last axis, in its column.",
    .inputs = "items[..., length], ngrams[count, n], columns[count]",
    .default_attributes = defaults_of<CountNgramsAttributes>,
    .infer = infer_count,
    .kernel = run_count,
    .axes = rules::all_but_last<1>,
    .flops = rules::no_flops,
    .halves = Halves::as_given};

void register_text_feature_ops(OpList& list) {
  list.insert(list.end(), {&ops::normalise_words, &ops::count_ngrams});
}

}  // namespace graphmill
