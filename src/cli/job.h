// What the verbs share: the user's feeds, and the way from the model's file to a program with its inputs.
#pragma once

#include <absl/functional/function_ref.h>

#include "api/model.h"
#include "cli/verb.h"

namespace graphmill {

// Every error from here names the file at fault.
class Job {
 public:
  // Reads the feeds, which join those given here. The options must outlive the job.
  explicit Job(const Options& options, const NamedTensors& feeds = {});

  const ImportRequest& request() const { return request_; }
  ModelSummary summarise() const;
  Graph load() const;
  CompiledModel compile() const;
  // Writes the compiled model to the output file, and gives its size.
  uint64_t save() const;

  // The user's feeds. The strings from --text have the rank of their inputs.
  NamedTensors given_for(const Program& program) const;
  // The same, in the order of the program's inputs.
  std::vector<Tensor> feeds(const Program& program) const;
  // Makes up the feeds that the user left out. If `use` fails, the error tells of them.
  void with_completed_feeds(const Program& program,
                            absl::FunctionRef<void(std::span<const Tensor> feeds)> use) const;

 private:
  Bindings sizes_from_fixed_shapes(const Program& program) const;

  const Options& options_;
  NamedTensors given_;
  ImportRequest request_;
};

}  // namespace graphmill
