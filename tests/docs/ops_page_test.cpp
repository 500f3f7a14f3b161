// docs/ops.md is generated from the importers' tables and the ops' records, and this keeps it current.
#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>
#include <gtest/gtest.h>

#include <fmt/format.h>
#include <algorithm>
#include <cstdlib>
#include <set>

#include "base/files/files.h"
#include "import/onnx/importer.h"
#include "import/tensorflow/converters.h"
#include "ops/data/ops.h"
#include "ops/elementwise/aliases.h"
#include "ops/nn/pooling.h"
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

// Lists attributes with their defaults.
class FieldLister final : public AttributeVisitor {
 public:
  void field(std::string_view name, bool& value) override { add(name, fmt::format("{}", value)); }
  void field(std::string_view name, int64_t& value) override { add(name, std::to_string(value)); }
  void field(std::string_view name, float& value) override { add(name, fmt::format("{}", value)); }
  void field(std::string_view name, std::string& value) override {
    add(name, '"' + absl::CEscape(value) + '"');
  }
  void field(std::string_view name, Shape& value) override { add(name, to_string(value)); }
  void field(std::string_view name, Dims& value) override { add(name, to_string(value)); }
  void field(std::string_view name, ElementType& value) override { add(name, name_of(value)); }
  void field(std::string_view name, TensorType& /*value*/) override { add(name, ""); }
  void field(std::string_view name, Tensor& /*value*/) override { add(name, ""); }
  void field(std::string_view name, std::vector<Subgraph>& /*value*/) override { add(name, ""); }

  std::string text;

 private:
  void add(std::string_view name, std::string_view value) {
    text += fmt::format("{}`{}{}{}`", text.empty() ? "" : ", ", name, value.empty() ? "" : "=", value);
  }
  size_t choose(std::string_view name, size_t index, std::span<const std::string_view> names) override {
    add(name, names[index]);
    const std::string choices = fmt::format("{}", fmt::join(names, ", "));
    text += listed_.insert(choices).second ? " (" + choices + ')' : " (likewise)";
    return index;
  }

  std::set<std::string> listed_;
};

std::string fields_of(const Attributes& attributes) {
  FieldLister lister;
  attributes.visit(lister);
  return lister.text;
}

// Gives a name to each group of attributes that many ops share.
std::string abbreviated(const std::string& fields) {
  return absl::StrReplaceAll(fields, {{fields_of(PoolAttributes()), "*pooling*"},
                                      {fields_of(Window()), "*window*"},
                                      {fields_of(DatasetAttributes()), "*dataset*"}});
}

// One list item for each op: its signature, what it gives, and its attributes.
std::string list_of(OpList ops) {
  std::string text;
  std::ranges::sort(ops, {}, &Op::name);
  for (const Op* op : ops) {
    if (op->is_internal) continue;
    // A bare star would start italics.
    const std::string summary = absl::StrReplaceAll(std::string(op->summary), {{"*", "\\*"}});
    text += fmt::format("- **`{}({})`** {}", op->name, op->inputs, summary);
    const std::string fields = op->default_attributes != nullptr ? fields_of(op->default_attributes()) : "";
    if (!fields.empty()) text += " {" + abbreviated(fields) + '}';
    text += '\n';
  }
  return text;
}

std::string own_ops_section() {
  const std::string window = fields_of(Window());
  return fmt::format(R"(
## Graphmill's own ops

The builder and the text form use these. Each entry has the inputs, what the op gives, and in braces the attributes with
their defaults. An input with `?` is optional, and one with `...` stands for any number. Brackets show an input's shape.

The inputs of an elementwise op broadcast as in NumPy. A negative axis counts from the end. An op that only has an effect
gives a scalar bool.

- *window* is {}.
  Lists have an entry for each spatial axis, and `pads` has all begins, then all ends. Tensors are [batch, channels, spatial...]
  unless `channels_last` is set.
- *pooling* is {}. `taps` is the window's size.
- *dataset* is `types`, of an element's components, and `graphs`, the functions. A function's last parameters take the captures.
- A list such as `types` is written as its length, then `types0`, `types1` and so on.
- A sparse tensor is int64 indices [count, rank], values [count] and an int64 dense shape.
- A sequence is a handle. An op that changes one gives the same handle if it is mutable, or else a new version.
  An `element_shape` has -1 for an unknown size, or is a scalar for an unknown rank.

### By name

)",
                     window, absl::StrReplaceAll(fields_of(PoolAttributes()), {{window, "*window*"}})) +
         list_of(all_ops());
}

std::string aliases_section() {
  OpList signatures;
  for (const OpAlias& alias : op_aliases()) signatures.push_back(&alias.signature);
  return R"(
## Other names

Each of these stands for an Activate, a Less or a LessOrEqual, which is what `explain` then shows. Activations take floats.

)" + list_of(signatures);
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
