// docs/ops.md is generated from the importers' tables, and this keeps it current.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>

#include "base/files/files.h"
#include "import/onnx/importer.h"
#include "import/tensorflow/converters.h"
#include "ops/op_set.h"

namespace graphmill {
namespace {

// One paragraph for each initial letter.
std::string section(std::string_view format, const std::vector<std::string_view>& names) {
  std::string text = fmt::format("\n## {} ({} ops)", format, names.size());
  char initial = 0;
  for (const std::string_view name : names) {
    text += std::exchange(initial, name.front()) == name.front() ? ", " : "\n\n";
    text += name;
  }
  return text + '\n';
}

class FieldNames final : public AttributeVisitor {
 public:
  void field(std::string_view name, bool& /*value*/) override { add(name); }
  void field(std::string_view name, int64_t& /*value*/) override { add(name); }
  void field(std::string_view name, float& /*value*/) override { add(name); }
  void field(std::string_view name, std::string& /*value*/) override { add(name); }
  void field(std::string_view name, Shape& /*value*/) override { add(name); }
  void field(std::string_view name, Dims& /*value*/) override { add(name); }
  void field(std::string_view name, ElementType& /*value*/) override { add(name); }
  void field(std::string_view name, TensorType& /*value*/) override { add(name); }
  void field(std::string_view name, Tensor& /*value*/) override { add(name); }
  void field(std::string_view name, std::vector<Subgraph>& /*value*/) override { add(name); }

  std::string text;

 private:
  void add(std::string_view name) { text += fmt::format("{}`{}`", text.empty() ? "" : ", ", name); }
  size_t choose(std::string_view name, size_t index, std::span<const std::string_view> names) override {
    add(name);
    for (const std::string_view choice : names)
      text += fmt::format("{}{}", choice == names.front() ? " (" : " / ", choice);
    text += ')';
    return index;
  }
};

std::string own_ops_section() {
  std::string text = R"(
## Graphmill's own ops

The builder and the text form use these. The headers in `src/ops/` say what each input means.

| Op | Inputs | Attributes |
|---|---|---|
)";
  OpList ops = all_ops();
  std::ranges::sort(ops, {}, &Op::name);
  for (const Op* op : ops) {
    if (op->is_internal) continue;
    FieldNames fields;
    if (op->default_attributes != nullptr) op->default_attributes().visit(fields);
    const std::string maximum =
        op->max_inputs == any_number ? " or more" : fmt::format(" to {}", op->max_inputs);
    text += fmt::format("| {} | {}{} | {} |\n", op->name, op->required_inputs,
                        op->max_inputs > op->required_inputs ? maximum : "", fields.text);
  }
  return text;
}

TEST(OpsPage, ListsWhatTheImportersConvert) {
  std::vector<std::string_view> tensorflow_ops;
  for (const auto& entry : tensorflow::all_converters()) tensorflow_ops.push_back(entry.first);
  const std::string page = R"(# Supported ops

[onnx.md](onnx.md) and [tensorflow.md](tensorflow.md) give the limits within these ops. This page is generated from the
importers' tables by `GRAPHMILL_UPDATE_DOCS=1 ctest --preset release -R docs`.
)" + section("ONNX", supported_onnx_ops()) +
                           section("TensorFlow", tensorflow_ops) + own_ops_section();
  const std::string path = "../docs/ops.md";
  if (std::getenv("GRAPHMILL_UPDATE_DOCS") != nullptr) write_file(path, page);
  EXPECT_EQ(map_file(path).bytes, page) << "run: GRAPHMILL_UPDATE_DOCS=1 ctest --preset release -R docs";
}

}  // namespace
}  // namespace graphmill
