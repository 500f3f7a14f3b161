#include "base/files/confinement.h"

#include <algorithm>
#include <filesystem>

#include "base/error.h"

namespace graphmill {
namespace {

namespace fs = std::filesystem;

// Empty where a part of the path cannot be looked at.
fs::path resolved(const fs::path& path) {
  std::error_code unreadable;
  // The first round drops "missing/.." by its text, and so may leave a link that it has not followed.
  const fs::path real =
      fs::weakly_canonical(fs::weakly_canonical(fs::absolute(path, unreadable), unreadable), unreadable);
  return real.has_filename() ? real : real.parent_path();
}

bool is_under(const fs::path& path, const fs::path& place) {
  return !place.empty() && std::ranges::mismatch(place, path).in1 == place.end();
}

bool is_under_any(const fs::path& path, const std::vector<std::string>& places) {
  return std::ranges::any_of(places, [&](const std::string& place) { return is_under(path, place); });
}

void add_once(const fs::path& place, std::vector<std::string>& places) {
  if (std::ranges::count(places, place.string()) == 0) places.push_back(place);
}

// In Hugging Face's cache, a snapshot's files are links into HUB/REPOSITORY/blobs. Large ones go on from
// there to HUB/blobs/XX, where XX starts their hash.
std::vector<fs::path> blob_folders(const fs::path& model_folder, const fs::path& real_folder) {
  std::vector<fs::path> folders;
  if (real_folder.parent_path().filename() == "blobs") folders.push_back(real_folder.parent_path());
  for (fs::path above = model_folder; above.has_relative_path(); above = above.parent_path()) {
    const fs::path repository = above.parent_path();
    if (above.filename() == "snapshots" && repository.filename().string().find("--") != std::string::npos)
      folders.insert(folders.end(), {repository / "blobs", repository.parent_path() / "blobs"});
  }
  return folders;
}

}  // namespace

void Confinement::add_model(const std::string& path) {
  if (path.empty()) return;
  std::error_code unreadable;
  fs::path file = fs::absolute(path, unreadable);
  if (fs::is_directory(file, unreadable)) file /= "saved_model.pb";
  const fs::path folder = resolved(file.parent_path());
  add_once(folder, folders_);
  const fs::path real_folder = resolved(file).parent_path();
  if (real_folder == folder) return;
  add_once(real_folder, link_targets_);
  for (const fs::path& blobs : blob_folders(folder, real_folder)) add_once(blobs, link_targets_);
}

void Confinement::allow(const std::vector<std::string>& paths) {
  for (const std::string& path : paths) add_once(resolved(path), allowed_);
}

bool Confinement::permits(const std::string& path) const {
  const fs::path real = resolved(path);
  if (is_under_any(real, folders_) || is_under_any(real, allowed_)) return true;
  if (!is_under_any(real, link_targets_)) return false;
  // It must be reached by a link that came with the model, and not by `..`.
  std::error_code unreadable;
  for (fs::path link = fs::absolute(path, unreadable); link.has_relative_path(); link = link.parent_path()) {
    if (link.filename() == "..") return false;
    if (is_under_any(resolved(link.parent_path()), folders_)) return true;
  }
  return false;
}

bool lies_in(const std::string& path, const std::string& place) {
  return is_under(resolved(path), resolved(place));
}

void fail_as_outside(const std::string& path) {
  std::error_code unreadable;
  const fs::path real = resolved(path);
  const bool is_linked = real != fs::absolute(path, unreadable).lexically_normal();
  fail(
      ErrorKind::io,
      "lies outside the model's folder; to let the model read it, give --allow-read PATH, or allow_read in a "
      "library{}",
      is_linked ? fmt::format(". It leads by a link into {}", real.parent_path().string()) : "");
}

}  // namespace graphmill
