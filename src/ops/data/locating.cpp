#include "ops/data/locating.h"

#include <glob.h>

#include <algorithm>
#include <filesystem>

#include "base/error_context.h"
#include "base/files/confinement.h"
#include "base/files/output_guard.h"
#include "io/checksum.h"
#include "ops/data/path_grants.h"

namespace graphmill {
namespace {

namespace fs = std::filesystem;

using Grants = std::shared_ptr<const PathGrants>;

// State::named<ReadingRights>("").
struct ReadingRights {
  bool is_confined = false;
  // What an iterator's functions are fed comes from the model, and not from the caller.
  bool is_lent = false;
  Confinement confinement;
  Listings listings;
  std::vector<Grants> lasting;
  // Those that iterators hold, which they need again when their position is restored.
  std::vector<std::weak_ptr<const PathGrants>> lent;

  // Streams read side by side.
  std::mutex mutex;
  // Of the run under way. Most runs read no file, so the grants are made on first use.
  std::span<const Tensor> feeds;
  Grants fed;

  Grants fed_grants() {
    const std::lock_guard lock(mutex);
    if (fed || feeds.empty()) return fed;
    const auto grants = std::make_shared<PathGrants>();
    for (const Tensor& feed : feeds) grants->add(feed);
    return fed = grants;
  }

  bool permits(const std::string& path) {
    if (!is_confined) return true;
    const auto covers = [&](const Grants& grants) { return grants && grants->covers(path); };
    return covers(fed_grants()) || std::ranges::any_of(lasting, covers) || confinement.permits(path);
  }
};

ReadingRights& rights_of(State& state) {
  return state.named<ReadingRights>("");
}

// A match shows the names that the wildcards stood for, even those that `..` or a link leaves again.
bool permits_match(const fs::path& match, const fs::path& pattern, ReadingRights& rights) {
  if (!rights.permits(match)) return false;
  fs::path shown;
  auto wanted = pattern.begin();
  for (auto part = match.begin(); part != match.end() && wanted != pattern.end(); ++part, ++wanted) {
    shown /= *part;
    if (*part != *wanted && !lies_in(match, shown) && !rights.permits(shown)) return false;
  }
  return true;
}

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

std::optional<std::string> find_file(const std::string& name, const ReadingRights& rights) {
  std::error_code unreadable;
  if (fs::exists(name, unreadable)) return name;
  for (const fs::path folder : rights.confinement.folders()) {
    if (!name.empty() && fs::exists(folder / name, unreadable)) return folder / name;
  }
  return std::nullopt;
}

struct Matches {
  std::vector<std::string> names;
  // A match that the model may not see, or the pattern.
  std::optional<std::string> refused;
};

std::uint32_t checksum_of(std::vector<std::string> names) {
  std::ranges::sort(names);
  Checksum checksum;
  for (const std::string& name : names) checksum.add({name.c_str(), name.size() + 1});
  return checksum.masked();
}

Matches find_matches(const std::string& pattern, ReadingRights& rights) {
  if (pattern.find('\0') != std::string::npos) return {.refused = pattern};
  std::string placed = pattern;
  Matches matches{matches_of(placed)};
  for (const std::string& folder : rights.confinement.folders()) {
    if (!matches.names.empty() || pattern.empty()) break;
    placed = fs::path(escaped(folder)) / pattern;
    matches.names = matches_of(placed);
  }
  const auto outside = std::ranges::find_if_not(
      matches.names, [&](const std::string& name) { return permits_match(name, placed, rights); });
  if (outside != matches.names.end()) matches.refused = *outside;
  const auto known = rights.listings.find(pattern);
  if (known == rights.listings.end()) return matches;
  if (known->second == checksum_of(matches.names)) matches.refused.reset();
  // A model must not learn by trying whether its guess at a listing is right.
  if (matches.names.empty() && !rights.permits(pattern)) matches.refused = pattern;
  return matches;
}

}  // namespace

void confine_reading(State& state, const std::string& model_path,
                     const std::vector<std::string>& allowed_paths,
                     const std::map<std::string, Tensor>& pins) {
  const std::lock_guard turn(state.turn);
  ReadingRights& rights = rights_of(state);
  rights.is_confined = true;
  rights.confinement.add_model(model_path);
  rights.confinement.allow(allowed_paths);
  if (pins.empty()) return;
  const auto grants = std::make_shared<PathGrants>();
  for (const auto& [name, value] : pins) grants->add(value);
  rights.lasting.push_back(grants);
}

void lend_reading(State& model, State& own) {
  ReadingRights& lender = rights_of(model);
  ReadingRights& rights = rights_of(own);
  rights.is_confined = lender.is_confined;
  rights.confinement = lender.confinement;
  rights.listings = lender.listings;
  // The paths are those of the run that made the iterator, and not of a later one that reads it.
  if (std::exchange(rights.is_lent, true)) return;
  std::vector<Grants> grants = lender.lasting;
  const Grants fed = lender.fed_grants();
  const std::lock_guard lock(lender.mutex);
  std::erase_if(lender.lent, [](const auto& earlier) { return earlier.expired(); });
  if (fed) {
    grants.push_back(fed);
    lender.lent.push_back(fed);
  } else {
    for (const auto& earlier : lender.lent) grants.push_back(earlier.lock());
  }
  rights.lasting = std::move(grants);
}

Listings listings_of(const std::set<std::string>& patterns, State& state) {
  Listings listings;
  for (const std::string& pattern : patterns) {
    const Matches matches = find_matches(pattern, rights_of(state));
    if (!matches.refused && !matches.names.empty()) listings[pattern] = checksum_of(matches.names);
  }
  return listings;
}

void add_listings(const Listings& listings, State& state) {
  rights_of(state).listings.insert(listings.begin(), listings.end());
}

FedPaths::FedPaths(State& state, std::span<const Tensor> feeds) : state_(state) {
  ReadingRights& rights = rights_of(state);
  if (!rights.is_lent) rights.feeds = feeds;
}

FedPaths::~FedPaths() {
  ReadingRights& rights = rights_of(state_);
  rights.feeds = {};
  rights.fed = nullptr;
}

std::string locate_file(const std::string& name, State& state) {
  ReadingRights& rights = rights_of(state);
  return with_context(name, [&] {
    // The system would read the name only up to there.
    if (name.find('\0') != std::string::npos) fail(ErrorKind::io, "a file's name cannot hold a zero byte");
    const std::optional<std::string> path = find_file(name, rights);
    if (path && !rights.permits(*path)) fail_as_outside(*path);
    return path.value_or(name);
  });
}

std::vector<std::string> locate_matches(const std::string& pattern, State& state) {
  Matches matches = find_matches(pattern, rights_of(state));
  // To leave such a file out would silently change the data.
  if (matches.refused) with_context("a match of " + pattern, [&] { fail_as_outside(*matches.refused); });
  for (const std::string& name : matches.names) with_context(name, [&] { OutputGuard::note_input(name); });
  return std::move(matches.names);
}

bool may_read_file(const std::string& name, State& state) {
  ReadingRights& rights = rights_of(state);
  if (const std::optional<std::string> path = find_file(name, rights)) return rights.permits(*path);
  const auto permits_in = [&](const fs::path& folder) { return rights.permits(folder / name); };
  return rights.permits(name) || std::ranges::any_of(rights.confinement.folders(), permits_in);
}

bool may_read_matches(const std::string& pattern, State& state) {
  const Matches matches = find_matches(pattern, rights_of(state));
  return matches.names.empty() ? may_read_file(pattern, state) : !matches.refused;
}

}  // namespace graphmill
