// Reads a .gmill file. What it gives points into the file, and keeps that alive. Errors name no file.
#pragma once

#include "import/request.h"
#include "passes/pipeline.h"
#include "plan/program.h"
#include "store/container.h"

namespace graphmill::store {

namespace schema {
struct Portable;
struct Targeted;
}  // namespace schema

class StoredModel {
 public:
  // Checks all but the weights. `custom_ops` may be null.
  StoredModel(MappedFile file, std::shared_ptr<const CustomOps> custom_ops);

  // Reads every byte of them.
  void check_weights() const;
  ModelSummary summary() const;

  // Sets the variables, counters, tables and assets that the state lacks.
  void fill(State& state) const;
  // The graphs of the portable part, which have no state.
  Graph main() const;
  std::vector<std::string> targets() const;
  // Only where there are targets.
  Graph step() const;
  std::vector<Graph> initialisers() const;

  // Whether there is a target part for this build, this instruction set and these options.
  bool is_compiled_for(const PipelineOptions& options) const;
  // The rest is only for where there is.
  Program program(std::shared_ptr<State> state) const;
  std::vector<PassReport> passes() const;

 private:
  Graph portable_graph(int64_t position) const;

  Container container_;
  std::shared_ptr<const CustomOps> custom_ops_;
  const schema::Portable* portable_ = nullptr;
  const schema::Targeted* targeted_ = nullptr;
};

}  // namespace graphmill::store
