#include "import/tensorflow/file_readers.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include "import/tensorflow/convert.h"
#include "import/tensorflow/model_file.h"
#include "io/checkpoint.h"

namespace graphmill::tensorflow {
namespace {

bool reads_files(const FileNode& node) {
  constexpr std::array kinds = {"ReadFile", "MatchingFiles", "RecordDataset", "TextLineDataset",
                                "FromTextFile"};
  return std::ranges::any_of(kinds,
                             [&](const char* kind) { return node.op.find(kind) != std::string::npos; });
}

// The node's own op may be a function too.
std::vector<std::string_view> callees_of(const FileNode& node) {
  std::vector<std::string_view> names = {node.op};
  for (const auto& [name, attribute] : node.attributes)
    names.insert(names.end(), attribute.functions.begin(), attribute.functions.end());
  return names;
}

// Also those that read through the functions that they call.
std::set<std::string_view> reading_functions(const GraphFile& file) {
  std::map<std::string_view, std::vector<std::string_view>> callers;
  std::vector<std::string_view> waiting;
  for (const auto& [name, function] : file.functions) {
    for (const FileNode& node : function.nodes) {
      if (reads_files(node)) waiting.push_back(name);
      for (const std::string_view callee : callees_of(node)) callers[callee].push_back(name);
    }
  }
  std::set<std::string_view> readers;
  while (!waiting.empty()) {
    const std::string_view name = waiting.back();
    waiting.pop_back();
    if (readers.insert(name).second)
      waiting.insert(waiting.end(), callers[name].begin(), callers[name].end());
  }
  return readers;
}

// Halving finds those of the nodes that can be converted.
void add_paths_of(const GraphFile& file, std::span<const std::string> nodes, const ImportRequest& request,
                  NamedPaths& paths) {
  if (nodes.empty()) return;
  try {
    add_named_paths(convert(file, {.targets = {nodes.begin(), nodes.end()}}, request), paths);
  } catch (const Error&) {
    paths.has_more = true;
    if (nodes.size() == 1) return;
    add_paths_of(file, nodes.first(nodes.size() / 2), request, paths);
    add_paths_of(file, nodes.subspan(nodes.size() / 2), request, paths);
  }
}

void add_checkpoint_files(const std::string& prefix, NamedPaths& paths) {
  if (prefix.empty() || !std::filesystem::exists(prefix + ".index")) return;
  paths.files.insert(prefix + ".index");
  try {
    const int count = Checkpoint(prefix).shard_count();
    for (int number = 0; number < count && std::filesystem::exists(shard_path(prefix, number, count));
         ++number)
      paths.files.insert(shard_path(prefix, number, count));
  } catch (const Error&) {
    paths.has_more = true;
  }
}

}  // namespace

NamedPaths named_paths(const ModelSource& source, const ImportRequest& request) {
  const ModelFile model = read_model_file(source);
  const std::set<std::string_view> functions = reading_functions(model.graph);
  const auto is_reader = [&](std::string_view name) { return functions.contains(name); };
  std::vector<std::string> nodes;
  for (const FileNode& node : model.graph.nodes) {
    if (reads_files(node) || std::ranges::any_of(callees_of(node), is_reader)) nodes.push_back(node.name);
  }
  // It gives the assets their paths.
  if (!nodes.empty() && !model.init_node.empty()) nodes.push_back(model.init_node);
  NamedPaths paths;
  add_checkpoint_files(model.checkpoint, paths);
  add_paths_of(model.graph, nodes, {.custom_ops = request.custom_ops}, paths);
  return paths;
}

}  // namespace graphmill::tensorflow
