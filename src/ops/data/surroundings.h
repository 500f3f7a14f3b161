// What decides the elements of some datasets besides their cursors and their data: random counters, the seed,
// the datasets' memories, variables and tables. Other parts of the pipeline may share these, and change them.
#pragma once

#include "ops/data/pipeline.h"

namespace graphmill::data {

class Surroundings {
 public:
  // Of the datasets, of all below them, and of the functions of `caller`.
  Surroundings(Pipeline& pipeline, const std::vector<Dataset*>& datasets, const Dataset* caller = nullptr);

  // Whether the elements depend on when they are made.
  bool has_model_state() const { return !variables_.empty() || !tables_.empty(); }
  const std::vector<LentTable*>& tables() const { return tables_; }
  // About what it costs to keep and restore one change, in steps of the pipeline.
  int64_t steps_per_change() const;

  void note();
  // Since `note`.
  bool has_changed() const;

  // Restoring fills the caches again.
  void transfer(Archive& archive);
  Saved saved();
  void restore(const Saved& saved);

 private:
  void transfer_cache(Dataset& dataset, Archive& archive);

  Pipeline& pipeline_;
  // Each comes before the caches that it is filled from.
  std::vector<Dataset*> caches_;
  std::vector<LentVariable*> variables_;
  std::vector<LentTable*> tables_;
  std::vector<std::uint64_t*> numbers_;
  // The numbers and the versions of the rest, with their values when they were noted.
  std::vector<std::pair<const std::uint64_t*, std::uint64_t>> watched_;
};

}  // namespace graphmill::data
