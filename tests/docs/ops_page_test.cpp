// docs/ops.md is generated from the importers' tables and the ops' records, and this keeps it current.
#include <absl/strings/str_replace.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>

#include "base/files/files.h"
#include "import/onnx/importer.h"
#include "import/tensorflow/converters.h"
#include "ops/elementwise/aliases.h"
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

// A bar would end the cell, and a star would start italics.
std::string cell(std::string_view text) {
  return absl::StrReplaceAll(std::string(text), {{"|", "\\|"}, {"*", "\\*"}});
}

std::string table_of(OpList ops) {
  std::string text = "| Op | Inputs | Gives | Attributes |\n|---|---|---|---|\n";
  std::ranges::sort(ops, {}, &Op::name);
  for (const Op* op : ops) {
    if (op->is_internal) continue;
    FieldNames fields;
    if (op->default_attributes != nullptr) op->default_attributes().visit(fields);
    const std::string inputs = op->inputs.empty() ? "" : fmt::format("`{}`", op->inputs);
    text += fmt::format("| {} | {} | {} | {} |\n", op->name, inputs, cell(op->summary), fields.text);
  }
  return text;
}

std::string own_ops_section() {
  return R"(
## Graphmill's own ops

The builder and the text form use these. An input with `?` is optional, and one with `...` stands for any number.
Brackets show an input's shape. The inputs of an elementwise op broadcast as in NumPy.

)" + table_of(all_ops());
}

std::string aliases_section() {
  OpList signatures;
  for (const OpAlias& alias : op_aliases()) signatures.push_back(&alias.signature);
  return R"(
## Other names

Each of these stands for an Activate, a Less or a LessOrEqual, which is what `explain` then shows. Activations take floats.

)" + table_of(signatures);
}

TEST(OpsPage, ListsWhatTheImportersConvert) {
  std::vector<std::string_view> tensorflow_ops;
  for (const auto& entry : tensorflow::all_converters()) tensorflow_ops.push_back(entry.first);
  const std::string page = R"(# Supported ops

[onnx.md](onnx.md) and [tensorflow.md](tensorflow.md) give the limits within these ops. This page is generated from the
importers' tables and the ops' records by `GRAPHMILL_UPDATE_DOCS=1 ctest --preset release -R docs`.
)" + section("ONNX", supported_onnx_ops()) +
                           section("TensorFlow", tensorflow_ops) + own_ops_section() + aliases_section();
  const std::string path = "../docs/ops.md";
  if (std::getenv("GRAPHMILL_UPDATE_DOCS") != nullptr) write_file(path, page);
  EXPECT_EQ(map_file(path).bytes, page) << "run: GRAPHMILL_UPDATE_DOCS=1 ctest --preset release -R docs";
}

}  // namespace
}  // namespace graphmill
