#include "api/wanted_paths.h"

#include <algorithm>
#include <filesystem>

#include "api/importers.h"
#include "base/error_context.h"
#include "base/files/confinement.h"
#include "ops/data/locating.h"

namespace graphmill {
namespace {

WantedPaths external_weights(const ModelOutline& outline, const ModelSource& source,
                             const ImportRequest& request) {
  Confinement confinement;
  confinement.add_model(source.path);
  confinement.allow(request.allowed_paths);
  const std::filesystem::path folder = std::filesystem::path(source.path).parent_path();
  WantedPaths wanted;
  for (const std::string& location : outline.weight_files)
    wanted.paths.push_back({location, confinement.permits(folder / location)});
  return wanted;
}

}  // namespace

WantedPaths wanted_paths(const ModelSource& source, const ImportRequest& request) {
  return with_context(source.name(), [&] {
    const Importer& importer = importer_for(source);
    if (importer.named_paths == nullptr) return external_weights(importer.outline(source), source, request);
    const NamedPaths named = importer.named_paths(source, request);
    const FileLocator files(std::make_shared<ReadingRights>());
    files.rights()->confine(source.path, request.allowed_paths, request.pins);
    WantedPaths wanted{.has_more = named.has_more};
    for (const std::string& name : named.files) wanted.paths.push_back({name, files.may_read_file(name)});
    for (const std::string& pattern : named.patterns)
      wanted.paths.push_back({pattern, files.may_read_matches(pattern)});
    std::ranges::sort(wanted.paths, {}, &WantedPath::path);
    return wanted;
  });
}

}  // namespace graphmill
