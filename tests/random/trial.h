// A graph with all that is needed to run it.
#pragma once

#include <map>

#include "base/tensor.h"

namespace graphmill::random_graphs {

using Feeds = std::map<std::string, Tensor>;

struct Trial {
  // Each compilation reads this, so that what a report prints is what failed.
  std::string text;
  // A session runs the first twice, and then the others. The symbols' values may differ.
  std::vector<Feeds> feeds;
  // Passes and kernel families that the optimised side does without.
  std::vector<std::string> disabled;
  // Whether it also goes through a .gmill file.
  bool is_stored = false;
  // What variables start with, as from a checkpoint. Text cannot hold them, so it then is not stored.
  Feeds variables;
  // 0 for the best instruction set of the machine, 1 for the next, and so on as far as it has any.
  size_t instruction_set = 0;
};

}  // namespace graphmill::random_graphs
