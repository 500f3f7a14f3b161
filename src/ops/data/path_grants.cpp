#include "ops/data/path_grants.h"

#include <fnmatch.h>
#include <linux/limits.h>

#include <algorithm>
#include <filesystem>

#include "base/files/confinement.h"

namespace graphmill {
namespace {

namespace fs = std::filesystem;

// Without what changes nothing: `.`, and slashes that are doubled or last. `..` may follow a link, and stays.
fs::path tidied(const fs::path& path) {
  fs::path result;
  for (const fs::path& part : path) {
    if (!part.empty() && part != ".") result /= part;
  }
  return result;
}

}  // namespace

void PathGrants::add(const TensorView& tensor) {
  if (tensor.type != ElementType::string) return;
  for (int64_t index = 0, count = tensor.size(); index < count; ++index) {
    const std::string_view text = tensor.string_at(index);
    // Tokens such as "/", ".." and "*" are fed as text all the time, and would open whole folders.
    if (text.size() >= PATH_MAX || text.find_first_not_of("./*?") == std::string_view::npos) continue;
    const auto [name, is_new] = names_.insert(tidied(text));
    if (is_new && name->find_first_of("*?[") != std::string::npos) patterns_.push_back(*name);
  }
}

bool PathGrants::covers(const std::string& name) const {
  const fs::path path = tidied(name);
  for (fs::path place = path; place.has_relative_path(); place = place.parent_path()) {
    if (names_.contains(place) && (place == path || lies_in(path, place))) return true;
  }
  return std::ranges::any_of(patterns_, [&](const std::string& pattern) {
    // A wildcard must not stand for `..`.
    return fnmatch(pattern.c_str(), path.c_str(), FNM_PATHNAME) == 0 &&
           std::ranges::count(path, "..") == std::ranges::count(fs::path(pattern), "..");
  });
}

}  // namespace graphmill
