#include "api/wanted_paths.h"

#include <algorithm>
#include <filesystem>

#include "api/compiled.h"
#include "api/formats.h"
#include "base/error_context.h"
#include "base/files/confinement.h"
#include "import/onnx/model_file.h"
#include "import/tensorflow/file_readers.h"
#include "import/text/importer.h"
#include "ops/data/locating.h"

namespace graphmill {
namespace {

WantedPaths external_weights(const ModelSource& source, const ImportRequest& request) {
  Confinement confinement;
  confinement.add_model(source.path);
  confinement.allow(request.allowed_paths);
  const std::filesystem::path folder = std::filesystem::path(source.path).parent_path();
  WantedPaths wanted;
  for (const std::string& location : onnx::read_model_file(source, {}).external_locations)
    wanted.paths.push_back({location, confinement.permits(folder / location)});
  return wanted;
}

NamedPaths paths_named_in(Format format, const ModelSource& source, const ImportRequest& request) {
  if (format == Format::tensorflow) return tensorflow::named_paths(source, request);
  if (format == Format::compiled) return compiled_paths(source, request);
  NamedPaths paths;
  add_named_paths(import_text(source, {.targets = request.targets, .custom_ops = request.custom_ops}), paths);
  for (const std::string& name : request.init_nodes)
    add_named_paths(import_text(source, {.targets = {name}, .custom_ops = request.custom_ops}), paths);
  return paths;
}

}  // namespace

WantedPaths wanted_paths(const ModelSource& source, const ImportRequest& request) {
  return with_context(source.name(), [&] {
    const Format format = format_of(source);
    if (format == Format::onnx) return external_weights(source, request);
    const NamedPaths named = paths_named_in(format, source, request);
    State state;
    confine_reading(state, source.path, request.allowed_paths, request.pins);
    WantedPaths wanted{.has_more = named.has_more};
    for (const std::string& name : named.files) wanted.paths.push_back({name, may_read_file(name, state)});
    for (const std::string& pattern : named.patterns)
      wanted.paths.push_back({pattern, may_read_matches(pattern, state)});
    std::ranges::sort(wanted.paths, {}, &WantedPath::path);
    return wanted;
  });
}

}  // namespace graphmill
