// Runs passes on a graph and keeps count of what they change.
#pragma once

#include <set>

#include "passes/pipeline.h"

namespace graphmill {

class PassRunner {
 public:
  PassRunner(Graph& graph, const Target& target, bool verifies)
      : graph_(graph), target_(target), verifies_(verifies) {}

  // One graph pass, or node passes that share a work list.
  void run(const std::vector<const Pass*>& stage);
  const std::vector<PassReport>& reports() const { return reports_; }

 private:
  void run_work_list(const std::vector<const Pass*>& stage, Rewriter& rewriter);
  void record(const Pass& pass, int changes);
  void verify_after(const std::set<std::string_view>& changers) const;

  Graph& graph_;
  const Target& target_;
  bool verifies_;
  std::vector<PassReport> reports_;
};

}  // namespace graphmill
