// Chooses the reader for a model file.
#include <absl/strings/match.h>

#include "api/model.h"
#include "base/error_context.h"
#include "import/onnx/importer.h"
#include "import/text/importer.h"

namespace graphmill {
namespace {

bool is_text(const std::string& path) {
  return absl::EndsWithIgnoreCase(path, ".gmir");
}

}  // namespace

Graph load_graph(const std::string& path, const ImportRequest& request) {
  return with_context(
      path, [&] { return is_text(path) ? import_text(path, request) : import_onnx(path, request); });
}

ModelSummary summarise_model(const std::string& path, const ImportRequest& request) {
  return with_context(
      path, [&] { return is_text(path) ? summarise_text(path, request) : summarise_onnx(path, request); });
}

}  // namespace graphmill
