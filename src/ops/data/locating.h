// Finds the files that a model names, and sees that it may read them. A relative name is looked for from the
// working directory as TensorFlow does, or else beside the model.
#pragma once

#include <set>

#include "ir/resources.h"

namespace graphmill {

// Until a model is loaded into it, a state has only graphs that the caller built, which may read any file.
// `model_path` is empty for a model in memory. The strings among `pins` count as fed.
void confine_reading(State& state, const std::string& model_path,
                     const std::vector<std::string>& allowed_paths,
                     const std::map<std::string, Tensor>& pins);
// Gives an iterator's own state the rights that the model has now.
void lend_reading(State& model, State& own);

// For each pattern, a checksum of its matches. A compiled model may be kept apart from its data. Wherever it
// is, it may see the names that it saw when it was compiled, since they tell it nothing new.
using Listings = std::map<std::string, std::uint32_t>;
// Leaves out the patterns that the model may not list.
Listings listings_of(const std::set<std::string>& patterns, State& state);
void add_listings(const Listings& listings, State& state);

// Lets a run read the files, folders and patterns that its caller feeds. The run must have the state's turn.
class FedPaths {
 public:
  FedPaths(State& state, std::span<const Tensor> feeds);
  FedPaths(const FedPaths&) = delete;
  FedPaths& operator=(const FedPaths&) = delete;
  ~FedPaths();

 private:
  State& state_;
};

// The name itself if there is no such file anywhere. Errors name the file.
std::string locate_file(const std::string& name, State& state);
// The matches of a shell pattern in the first place that has any. Errors name the pattern.
std::vector<std::string> locate_matches(const std::string& pattern, State& state);
// The same questions without the errors. What does not exist is judged by where it would be.
bool may_read_file(const std::string& name, State& state);
bool may_read_matches(const std::string& pattern, State& state);

}  // namespace graphmill
