#include "ops/data/locating.h"

#include <glob.h>

#include <algorithm>
#include <filesystem>

namespace graphmill {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> matches_of(const std::string& pattern) {
  glob_t found{};
  std::vector<std::string> names;
  if (glob(pattern.c_str(), GLOB_PERIOD, nullptr, &found) == 0)
    names.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  std::erase_if(names,
                [](const fs::path& name) { return name.filename() == "." || name.filename() == ".."; });
  return names;
}

std::string escaped(const std::string& path) {
  std::string pattern;
  for (const char letter : path) {
    if (std::string_view("*?[\\").find(letter) != std::string_view::npos) pattern += '\\';
    pattern += letter;
  }
  return pattern;
}

}  // namespace

void note_model_path(const std::string& path, State& state) {
  std::error_code unreadable;
  const fs::path model = fs::absolute(path, unreadable);
  const std::string folder = fs::is_directory(model, unreadable) ? model : model.parent_path();
  const std::lock_guard turn(state.turn);
  std::vector<std::string>& folders = state.named<ModelFolders>("").paths;
  if (std::ranges::count(folders, folder) == 0) folders.push_back(folder);
}

std::string locate_file(const std::string& name, State& state) {
  std::error_code unreadable;
  if (name.empty() || fs::exists(name, unreadable)) return name;
  for (const fs::path folder : state.named<ModelFolders>("").paths) {
    if (fs::exists(folder / name, unreadable)) return folder / name;
  }
  return name;
}

std::vector<std::string> locate_matches(const std::string& pattern, State& state) {
  std::vector<std::string> names = matches_of(pattern);
  for (const std::string& folder : state.named<ModelFolders>("").paths) {
    if (names.empty() && !pattern.empty()) names = matches_of(fs::path(escaped(folder)) / pattern);
  }
  return names;
}

}  // namespace graphmill
