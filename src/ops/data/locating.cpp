#include "ops/data/locating.h"

#include <glob.h>

#include <algorithm>
#include <filesystem>

#include "base/error_context.h"
#include "base/files/output_guard.h"
#include "io/checksum.h"
#include "ops/data/path_grants.h"

namespace graphmill {
namespace {

namespace fs = std::filesystem;

using Grants = std::shared_ptr<const PathGrants>;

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

std::uint32_t checksum_of(std::vector<std::string> names) {
  std::ranges::sort(names);
  Checksum checksum;
  for (const std::string& name : names) checksum.add({name.c_str(), name.size() + 1});
  return checksum.masked();
}

}  // namespace

void ReadingRights::confine(const std::string& model_path, const std::vector<std::string>& allowed_paths,
                            const std::map<std::string, Tensor>& pins) {
  is_confined_ = true;
  confinement_.add_model(model_path);
  confinement_.allow(allowed_paths);
  if (pins.empty()) return;
  const auto grants = std::make_shared<PathGrants>();
  for (const auto& [name, value] : pins) grants->add(value);
  lasting_.push_back(grants);
}

FileLocator::FileLocator(std::shared_ptr<ReadingRights> rights, std::span<const Tensor> feeds)
    : rights_(std::move(rights)) {
  if (rights_ && !rights_->is_lent_) feeds_ = feeds;
}

const FileLocator& files_of(const Resources& run) {
  static const FileLocator any_file(nullptr);
  return run.files != nullptr ? *run.files : any_file;
}

Grants FileLocator::fed_grants() const {
  const std::lock_guard lock(mutex_);
  if (fed_ || feeds_.empty()) return fed_;
  const auto grants = std::make_shared<PathGrants>();
  for (const Tensor& feed : feeds_) grants->add(feed);
  return fed_ = grants;
}

std::vector<std::string> FileLocator::folders() const {
  return rights_ ? rights_->confinement_.folders() : std::vector<std::string>();
}

bool FileLocator::permits(const std::string& path) const {
  if (!rights_ || !rights_->is_confined_) return true;
  const auto covers = [&](const Grants& grants) { return grants && grants->covers(path); };
  return covers(fed_grants()) || std::ranges::any_of(rights_->lasting_, covers) ||
         rights_->confinement_.permits(path);
}

// A match shows the names that the wildcards stood for, even those that `..` or a link leaves again.
bool FileLocator::permits_match(const std::string& match, const std::string& pattern) const {
  if (!permits(match)) return false;
  const fs::path found = match;
  const fs::path wanted = pattern;
  fs::path shown;
  for (auto part = found.begin(), asked = wanted.begin(); part != found.end() && asked != wanted.end();
       ++part, ++asked) {
    shown /= *part;
    if (*part != *asked && !lies_in(found, shown) && !permits(shown)) return false;
  }
  return true;
}

std::optional<std::string> FileLocator::find_file(const std::string& name) const {
  std::error_code unreadable;
  if (fs::exists(name, unreadable)) return name;
  for (const fs::path folder : folders()) {
    if (!name.empty() && fs::exists(folder / name, unreadable)) return folder / name;
  }
  return std::nullopt;
}

FileLocator::Matches FileLocator::find_matches(const std::string& pattern) const {
  if (pattern.find('\0') != std::string::npos) return {.refused = pattern};
  std::string placed = pattern;
  Matches matches{matches_of(placed)};
  for (const std::string& folder : folders()) {
    if (!matches.names.empty() || pattern.empty()) break;
    placed = fs::path(escaped(folder)) / pattern;
    matches.names = matches_of(placed);
  }
  const auto outside = std::ranges::find_if_not(
      matches.names, [&](const std::string& name) { return permits_match(name, placed); });
  if (outside != matches.names.end()) matches.refused = *outside;
  if (!rights_ || !rights_->listings_.contains(pattern)) return matches;
  if (rights_->listings_.at(pattern) == checksum_of(matches.names)) matches.refused.reset();
  // A model must not learn by trying whether its guess at a listing is right.
  if (matches.names.empty() && !permits(pattern)) matches.refused = pattern;
  return matches;
}

void FileLocator::lend(ReadingRights& own) const {
  if (!rights_) return;
  own.is_confined_ = rights_->is_confined_;
  own.confinement_ = rights_->confinement_;
  own.listings_ = rights_->listings_;
  // The paths are those of the run that made the iterator, and not of a later one that reads it.
  if (std::exchange(own.is_lent_, true)) return;
  std::vector<Grants> grants = rights_->lasting_;
  const Grants fed = fed_grants();
  const std::lock_guard lock(rights_->lending_);
  std::erase_if(rights_->lent_, [](const auto& earlier) { return earlier.expired(); });
  if (fed) {
    grants.push_back(fed);
    rights_->lent_.push_back(fed);
  } else {
    for (const auto& earlier : rights_->lent_) grants.push_back(earlier.lock());
  }
  own.lasting_ = std::move(grants);
}

Listings FileLocator::listings_of(const std::set<std::string>& patterns) const {
  Listings listings;
  for (const std::string& pattern : patterns) {
    const Matches matches = find_matches(pattern);
    if (!matches.refused && !matches.names.empty()) listings[pattern] = checksum_of(matches.names);
  }
  return listings;
}

std::string FileLocator::locate_file(const std::string& name) const {
  return with_context(name, [&] {
    // The system would read the name only up to there.
    if (name.find('\0') != std::string::npos) fail(ErrorKind::io, "a file's name cannot hold a zero byte");
    const std::optional<std::string> path = find_file(name);
    if (path && !permits(*path)) fail_as_outside(*path);
    return path.value_or(name);
  });
}

std::vector<std::string> FileLocator::locate_matches(const std::string& pattern) const {
  Matches matches = find_matches(pattern);
  // To leave such a file out would silently change the data.
  if (matches.refused) with_context("a match of " + pattern, [&] { fail_as_outside(*matches.refused); });
  for (const std::string& name : matches.names) with_context(name, [&] { OutputGuard::note_input(name); });
  return std::move(matches.names);
}

bool FileLocator::may_read_file(const std::string& name) const {
  if (const std::optional<std::string> path = find_file(name)) return permits(*path);
  const auto permits_in = [&](const fs::path& folder) { return permits(folder / name); };
  return permits(name) || std::ranges::any_of(folders(), permits_in);
}

bool FileLocator::may_read_matches(const std::string& pattern) const {
  const Matches matches = find_matches(pattern);
  return matches.names.empty() ? may_read_file(pattern) : !matches.refused;
}

}  // namespace graphmill
