// Chooses the reader for a model file.
#include <absl/strings/match.h>

#include "api/model.h"
#include "import/onnx/importer.h"
#include "import/text/importer.h"

namespace graphmill {
namespace {

template <typename Result>
Result read_model(const std::string& path, const ImportRequest& request,
                  Result (*read_text)(const std::string&, const ImportRequest&),
                  Result (*read_onnx)(const std::string&, const ImportRequest&)) {
  try {
    return absl::EndsWithIgnoreCase(path, ".gmir") ? read_text(path, request) : read_onnx(path, request);
  } catch (Error& error) {
    error.add_context(path);
    throw;
  }
}

}  // namespace

Graph load_graph(const std::string& path, const ImportRequest& request) {
  return read_model(path, request, import_text, import_onnx);
}

ModelSummary summarise_model(const std::string& path, const ImportRequest& request) {
  return read_model(path, request, summarise_text, summarise_onnx);
}

}  // namespace graphmill
