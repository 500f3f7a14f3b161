#include "api/model_outline.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "api/formats.h"
#include "base/error_context.h"
#include "base/files/confinement.h"
#include "import/onnx/model_file.h"

namespace graphmill {
namespace {

bool takes_other_feeds(const onnx::ModelFile& model) {
  std::set<std::string_view> inputs;
  std::set<std::string> symbols;
  for (const onnx::Declaration& input : model.inputs) {
    inputs.insert(input.name);
    for (const Dim& size : input.shape.value_or(Dims{})) {
      const std::optional<std::string> symbol = size.symbol_name();
      if (symbol && !symbols.insert(*symbol).second) return true;
    }
  }
  return std::ranges::any_of(model.weights,
                             [&](const auto& weight) { return inputs.contains(weight.first); });
}

}  // namespace

ModelOutline outline_model(const std::string& path) {
  return with_context(path, [&] {
    if (format_of(path) != Format::onnx) return ModelOutline{};
    const onnx::ModelFile model = onnx::read_model_file(path, {});
    Confinement confinement;
    confinement.add_model(path);
    const std::filesystem::path folder = std::filesystem::path(path).parent_path();
    ModelOutline outline{.takes_other_feeds = takes_other_feeds(model)};
    for (const std::string& location : model.external_locations) {
      if (confinement.permits(folder / location)) outline.weight_files.push_back(location);
    }
    return outline;
  });
}

}  // namespace graphmill
