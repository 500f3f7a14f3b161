// Finds the variables and tables that updates have made infinite or NaN.
#pragma once

#include <map>
#include <set>

#include "ir/resources.h"

namespace graphmill {

// A variable may stay as far from finite as it was before its first update. The caller holds the state's
// turn.
class FiniteGuard {
 public:
  // In rising order.
  enum class Worst : std::uint8_t { finite, infinity, nan };

  // For a variable that a graph updates.
  void watch(const std::string& name);
  // For one that has been set by other means. Its new value is its start.
  void restart(const std::string& name);
  // Precedes a host's write. One that only edits a spoilt value, as clipping does, is no new start.
  void restart_unless_spoilt(const std::string& name, State& state);
  // For mutable tables that have been set by other means.
  void restart_tables() { table_starts_.reset(); }
  // Precedes training. A table may hold weights too.
  void note_table_starts(State& state);
  // Precedes each run that may update. The marks, which checkpoints keep, record the variables that started
  // infinite, since a running minimum may be finite when it is saved and be reset after a resume.
  void note_starts(State& state, std::map<std::string, int64_t>& marks);
  // Fails with the name of a variable that is worse than at its start.
  void check(State& state) const;

 private:
  std::map<std::string, Worst> starts_;
  std::set<std::string> unseen_;
  std::optional<std::map<std::string, Worst>> table_starts_;
};

}  // namespace graphmill
