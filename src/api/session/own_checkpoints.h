// The checkpoints whose work a session carries on, and which it may therefore replace unasked.
#pragma once

#include <map>
#include <set>

#include "io/checkpoint.h"

namespace graphmill {

// They go by their place and their contents, so one that another has replaced since is no longer among them.
class OwnCheckpoints {
 public:
  // Those that were added at the prefix before stay, since a save may fail before or after it takes effect.
  void add(const std::string& prefix, const CheckpointIndex& index);
  // For one that is known to be what lies at the prefix.
  void set(const std::string& prefix, const CheckpointIndex& index);
  // Also true where there is no checkpoint.
  bool may_replace(const std::string& prefix) const;

 private:
  std::map<std::string, std::set<int64_t>> fingerprints_;
};

}  // namespace graphmill
