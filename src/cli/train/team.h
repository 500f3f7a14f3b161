// This process's part in `train --data-parallel`: its share of the data, and what all ranks must agree on.
// Every rank makes the same calls in the same order.
#pragma once

#include "api/session/session.h"
#include "cli/train/batches.h"
#include "passes/data_parallel/data_parallel.h"

namespace graphmill {

class Team {
 public:
  // Joins the job.
  Team();

  // It alone prints and writes.
  bool is_leader() const { return rank_ == 0; }
  // The leader's answer.
  static bool leader_says(bool answer);
  // The first rank that says so.
  static std::optional<int> first_to_say(bool answer);
  int rank() const { return rank_; }
  int size() const { return size_; }

  // Gives what the step is to be added to the session with. `batches` may be null. `finish` edits what the
  // data-parallel pass has made.
  DataParallel& prepare(Session& session, Batches* batches, int threads, std::function<void(Graph&)> finish);
  // Checks that all start at the same place in the same data, and gives them the leader's variables.
  void start(Session& session) const;

  // This rank's batch for the next step. Nothing, on all ranks, at the end of the data. An error in one
  // rank's data ends it for all, so that they can still save together.
  std::optional<NamedTensors> next_feeds(bool is_interrupted);
  // How many ranks got a batch then.
  int ranks_with_batch() const { return ranks_with_batch_; }
  // That error, on every rank.
  const std::optional<Error>& data_failure() const { return data_failure_; }
  // Whether any rank was interrupted when they last took batches.
  bool should_stop() const { return should_stop_; }
  // Fails unless all ranks' variables have the same bits.
  static void require_same_variables(const Session& session);

  // The step's, for the datasets that the team reads in its place.
  FunctionCompiler compile_function;
  std::shared_ptr<ReadingRights> rights;

 private:
  // The rows in the batch of each rank that has one.
  std::vector<int64_t> take_from_file(NamedTensors& feeds);
  std::vector<int64_t> take_from(const SharedRead& read, NamedTensors& feeds);

  int rank_ = 0;
  int size_ = 1;
  int threads_ = 1;
  State* state_ = nullptr;
  DataParallel step_;
  Batches* batches_ = nullptr;
  int ranks_with_batch_ = 1;
  bool should_stop_ = false;
  std::optional<Error> data_failure_;
};

}  // namespace graphmill
