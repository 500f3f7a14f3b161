// Tells whether a position is restored into the data that it was saved in.
#pragma once

#include "ops/data/pipeline.h"

namespace graphmill::data {

// `how` says what showed it.
[[noreturn]] void fail_as_changed(std::string_view how);

// Covers the structure of a pipeline, the tensors that its sources hold, and the files that those name. A
// file counts by its contents, and not by its path or its times.
class Fingerprint {
 public:
  // Restoring fails if something differs.
  void transfer(Archive& archive, Dataset& root, Pipeline& pipeline);

 private:
  // Datasets never change their inputs, so those are hashed once.
  std::optional<std::uint64_t> of_tensors_;
};

}  // namespace graphmill::data
