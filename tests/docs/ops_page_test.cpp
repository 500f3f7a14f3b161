// docs/ops.md is generated from the importers' tables, and this keeps it current.
#include <gtest/gtest.h>

#include <cstdlib>

#include "base/files.h"
#include "import/onnx/importer.h"
#include "import/tensorflow/converters.h"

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

TEST(OpsPage, ListsWhatTheImportersConvert) {
  std::vector<std::string_view> tensorflow_ops;
  for (const auto& entry : tensorflow::all_converters()) tensorflow_ops.push_back(entry.first);
  const std::string page = R"(# Supported ops

[onnx.md](onnx.md) and [tensorflow.md](tensorflow.md) give the limits within these ops. This page is generated from the
importers' tables by `GRAPHMILL_UPDATE_DOCS=1 ctest --preset release -R docs`.
)" + section("ONNX", supported_onnx_ops()) +
                           section("TensorFlow", tensorflow_ops);
  const std::string path = "../docs/ops.md";
  if (std::getenv("GRAPHMILL_UPDATE_DOCS") != nullptr) write_file(path, page);
  EXPECT_EQ(map_file(path).bytes, page) << "run: GRAPHMILL_UPDATE_DOCS=1 ctest --preset release -R docs";
}

}  // namespace
}  // namespace graphmill
