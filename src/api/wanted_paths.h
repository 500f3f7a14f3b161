// The files that a model would read, as far as that can be told without running it.
#pragma once

#include "import/model_source.h"
#include "import/request.h"

namespace graphmill {

struct WantedPath {
  // A file or a pattern, as the model spells it.
  std::string path;
  bool is_allowed = true;
};

struct WantedPaths {
  // In alphabetical order.
  std::vector<WantedPath> paths;
  // Whether there are others, which are fed or known only in a run.
  bool has_more = false;
};

// Errors name the model.
WantedPaths wanted_paths(const ModelSource& source, const ImportRequest& request);

}  // namespace graphmill
