// Runs a program on a trial's feeds, with every check that needs no second opinion.
#pragma once

#include "api/model.h"
#include "random/trial.h"

namespace graphmill::random_graphs {

struct Outcome {
  // By name. Empty after an error.
  Feeds results;
  std::optional<std::string> error;
};

// One for each run of the session.
using Outcomes = std::vector<Outcome>;

struct SessionOptions {
  int threads = 1;
  // Proves the memory plans, and poisons outputs before they are written, and buffers and scratch once they
  // are dead.
  bool is_suspicious = false;
  // Whether a program without effects repeats its first run, or is trusted to give the same.
  bool repeats = true;
};

// Fails on an internal error, a changed feed, or a repeated run without effects that gives other bits.
Outcomes run_session(const CompiledModel& model, const Trial& trial, const SessionOptions& options);
// Fails, saying `what` differs, unless errors and bits are the same.
void require_identical(const Outcomes& first, const Outcomes& second, std::string_view what);

}  // namespace graphmill::random_graphs
