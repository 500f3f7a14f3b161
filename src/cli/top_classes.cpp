#include "cli/top_classes.h"

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>

#include "base/error_context.h"
#include "base/files/file_marks.h"
#include "base/files/files.h"
#include "ir/evaluate.h"
#include "ops/reduction/reduction.h"
#include "report/formatting.h"

namespace graphmill {
namespace {

struct Ranking {
  std::string name;
  Tensor scores;
  Tensor classes;
};

std::vector<Ranking> rank_outputs(const NamedTensors& outputs, int64_t count, size_t label_count) {
  std::vector<Ranking> rankings;
  std::vector<std::string> types;
  for (const auto& [name, output] : outputs) {
    types.push_back(fmt::format("'{}' is {}{}", name, name_of(output.type), to_string(output.shape)));
    // Some classifiers end in a convolution, and give [1, classes, 1, 1].
    Shape shape = output.shape;
    while (shape.size() > 2 && shape.back() == 1) shape.pop_back();
    if (!is_float(output.type) || shape.empty() || (label_count > 0 && shape.back() != label_count)) continue;
    const Tensor scores = output.reshaped(shape);
    const Tensor k = Tensor::from_integers(ElementType::int64, {1}, {std::min(count, shape.back())});
    const std::vector<Tensor> best = evaluate(ops::top_k, std::vector<const TensorView*>{&scores, &k});
    rankings.push_back({name, best[0], best[1]});
  }
  if (rankings.empty()) {
    fail(ErrorKind::bad_input, "--top needs an output of floats{}, but {}",
         label_count > 0 ? fmt::format(" with a score for each of the {} labels", label_count) : "",
         comma_list(types));
  }
  return rankings;
}

}  // namespace

std::vector<std::string> read_labels(const std::string& path) {
  return with_context(path, [&] {
    const MappedFile file = map_file(path);
    const std::string whole(without_byte_order_mark(file.bytes));
    if (whole.find('\0') != std::string_view::npos) fail(ErrorKind::bad_input, "is not text in UTF-8");
    const absl::string_view text = absl::StripTrailingAsciiWhitespace(whole);
    if (text.empty()) fail(ErrorKind::bad_input, "holds no labels");
    std::vector<std::string> labels;
    for (const absl::string_view line : absl::StrSplit(text, '\n'))
      labels.emplace_back(absl::StripAsciiWhitespace(line));
    return labels;
  });
}

NamedTensors top_classes(const NamedTensors& outputs, int64_t count, const std::vector<std::string>& labels) {
  NamedTensors best;
  for (const auto& [name, scores, classes] : rank_outputs(outputs, count, labels.size())) {
    best.emplace_back(name + "/class", classes);
    best.emplace_back(name + "/score", scores);
    if (labels.empty()) continue;
    std::vector<std::string> names(classes.size());
    for (size_t index = 0; index < names.size(); ++index) names[index] = labels[classes.integer_at(index)];
    best.emplace_back(name + "/label", Tensor::from_strings(classes.shape, std::move(names)));
  }
  return best;
}

std::string describe_top_classes(const NamedTensors& outputs, int64_t count,
                                 const std::vector<std::string>& labels) {
  std::string text;
  for (const auto& [name, scores, classes] : rank_outputs(outputs, count, labels.size())) {
    const int64_t width = scores.shape.back();
    for (int64_t first = 0; first < scores.size(); first += width) {
      Rows rows;
      for (int64_t index = first; index < first + width; ++index) {
        rows.push_back(
            {fmt::format("{:.4f}", scores.double_at(index)), std::to_string(classes.integer_at(index))});
        if (!labels.empty()) rows.back().push_back(printable(labels[classes.integer_at(index)]));
      }
      const std::string row = scores.size() > width ? fmt::format(", row {}", first / width) : "";
      text += table(fmt::format("{}{}:", printable(name), row), rows);
    }
  }
  return text;
}

}  // namespace graphmill
