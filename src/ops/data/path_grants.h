// The paths that a caller has given to a model as strings, and so lets it read.
#pragma once

#include <unordered_set>

#include "base/tensor.h"

namespace graphmill {

class PathGrants {
 public:
  // Takes the strings that could be paths.
  void add(const TensorView& tensor);

  // Whether the name is one of them, matches one as a pattern, or lies in one as a folder.
  bool covers(const std::string& name) const;

 private:
  std::unordered_set<std::string> names_;
  std::vector<std::string> patterns_;
};

}  // namespace graphmill
