// Finds the files that a model names, and sees that it may read them. A relative name is looked for from the
// working directory as TensorFlow does, or else beside the model.
#pragma once

#include <set>

#include "base/files/confinement.h"
#include "ir/resources.h"

namespace graphmill {

class PathGrants;

// For each pattern, a checksum of its matches. A compiled model may be kept apart from its data. Wherever it
// is, it may see the names that it saw when it was compiled, since they tell it nothing new.
using Listings = std::map<std::string, std::uint32_t>;

// What the graphs that share one state may read. Until a model confines them, they are all the caller's own,
// and may read any file. Whoever changes the rights must have that state's turn.
class ReadingRights {
 public:
  // `model_path` is empty for a model in memory. The strings among `pins` count as fed.
  void confine(const std::string& model_path, const std::vector<std::string>& allowed_paths,
               const std::map<std::string, Tensor>& pins);
  void add_listings(const Listings& listings) { listings_.insert(listings.begin(), listings.end()); }

 private:
  friend class FileLocator;

  bool is_confined_ = false;
  // What an iterator's functions are fed comes from the model, and not from the caller.
  bool is_lent_ = false;
  Confinement confinement_;
  Listings listings_;
  std::vector<std::shared_ptr<const PathGrants>> lasting_;
  // Streams make iterators side by side.
  std::mutex lending_;
  // Those that iterators hold, which they need again when their position is restored.
  std::vector<std::weak_ptr<const PathGrants>> lent_;
};

// One run's view of the files: those of its rights, and the files, folders and patterns that its caller
// feeds.
class FileLocator {
 public:
  // Without rights it may read any file. The feeds must outlive it.
  explicit FileLocator(std::shared_ptr<ReadingRights> rights, std::span<const Tensor> feeds = {});

  const std::shared_ptr<ReadingRights>& rights() const { return rights_; }
  // Gives an iterator the rights that this run has.
  void lend(ReadingRights& own) const;

  // The name itself if there is no such file anywhere. Errors name the file.
  std::string locate_file(const std::string& name) const;
  // The matches of a shell pattern in the first place that has any. Errors name the pattern.
  std::vector<std::string> locate_matches(const std::string& pattern) const;
  // The same questions without the errors. What does not exist is judged by where it would be.
  bool may_read_file(const std::string& name) const;
  bool may_read_matches(const std::string& pattern) const;
  // Leaves out the patterns that the model may not list.
  Listings listings_of(const std::set<std::string>& patterns) const;

 private:
  struct Matches {
    std::vector<std::string> names;
    // A match that the model may not see, or the pattern.
    std::optional<std::string> refused;
  };

  std::shared_ptr<const PathGrants> fed_grants() const;
  std::vector<std::string> folders() const;
  bool permits(const std::string& path) const;
  bool permits_match(const std::string& match, const std::string& pattern) const;
  std::optional<std::string> find_file(const std::string& name) const;
  Matches find_matches(const std::string& pattern) const;

  std::shared_ptr<ReadingRights> rights_;
  std::span<const Tensor> feeds_;
  // Most runs read no file, so the grants are made on first use. Streams read side by side.
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const PathGrants> fed_;
};

const FileLocator& files_of(const Resources& run);

}  // namespace graphmill
