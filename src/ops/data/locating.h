// Finds the files that a model names: from the working directory as TensorFlow does, or else beside the
// model.
#pragma once

#include "ir/resources.h"

namespace graphmill {

// State::named<ModelFolders>("").
struct ModelFolders {
  std::vector<std::string> paths;
};

// Lets relative names be looked for beside a model's file, or in a model's folder.
void note_model_path(const std::string& path, State& state);
// The name itself if there is no such file anywhere.
std::string locate_file(const std::string& name, State& state);
// The matches of a shell pattern in the first place that has any.
std::vector<std::string> locate_matches(const std::string& pattern, State& state);

}  // namespace graphmill
