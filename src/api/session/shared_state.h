// What the graphs of a session have in common besides their variables' values, and checkpoints of it all.
#pragma once

#include <set>

#include "api/session/finite_guard.h"
#include "api/session/own_checkpoints.h"
#include "import/tensorflow/checkpoint_layout.h"
#include "ir/resources.h"

namespace graphmill {

// Guarded by the state's turn.
struct SessionRecord {
  tensorflow::CheckpointLayout layout;
  // The checkpoint that was restored last. What it holds beyond the layout goes into new checkpoints too.
  std::optional<Checkpoint> origin;
  // The models whose own checkpoint and init node have been applied.
  std::set<std::string> started_models;
  // Whole training steps.
  int64_t steps = 0;
  // The numbers of the host and of the guard.
  std::map<std::string, int64_t> marks;
  FiniteGuard guard;
  OwnCheckpoints own_checkpoints;
};

inline SessionRecord& record_of(State& state) {
  return state.named<SessionRecord>("");
}

struct CheckpointUse {
  // Whether the values stay in the files.
  bool is_mapped = false;
  // Whether the state may be saved, and then needs the rest of the checkpoint too.
  bool is_origin = false;
  // Whether nothing else will set the variables, so that the checkpoint becomes one of the state's own.
  bool is_start = false;
};

// The functions take the state's turn themselves.

// Fails if a variable has another type in the state.
void declare_variables(State& state, const tensorflow::CheckpointLayout& layout);
// Declares the graph's variables. The variables and tables in its own state set those that `state` lacks.
void adopt_variables(State& state, const Graph& graph);
// Restores what the layout lists. Returns the variables that the checkpoint lacks. Errors name it.
std::vector<std::string> restore_values(State& state, const tensorflow::CheckpointLayout& layout,
                                        const std::string& prefix, const CheckpointUse& use);
// Of the progress, only the seed.
void restore_seed(State& state, const std::string& prefix);
// The values with all the progress, if the checkpoint has any.
std::vector<std::string> restore_state(State& state, const tensorflow::CheckpointLayout& layout,
                                       const std::string& prefix);
// Fails if training has spoilt a variable, and unless it `overwrites`, if the prefix holds a checkpoint that
// is not among the state's own.
void save_state(State& state, const CheckpointLock& lock, bool overwrites);

}  // namespace graphmill
