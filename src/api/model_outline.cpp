#include "api/model_outline.h"

#include <filesystem>

#include "api/importers.h"
#include "base/error_context.h"
#include "base/files/confinement.h"

namespace graphmill {
ModelOutline outline_model(const std::string& path) {
  return with_context(path, [&] {
    const Importer& importer = importer_for(path);
    if (importer.outline == nullptr) return ModelOutline{};
    ModelOutline outline = importer.outline(path);
    Confinement confinement;
    confinement.add_model(path);
    const std::filesystem::path folder = std::filesystem::path(path).parent_path();
    std::erase_if(outline.weight_files,
                  [&](const std::string& file) { return !confinement.permits(folder / file); });
    return outline;
  });
}

}  // namespace graphmill
