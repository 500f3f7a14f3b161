// Runs passes on a graph and its subgraphs, and keeps count of what they change.
#pragma once

#include <set>

#include "passes/observer.h"
#include "passes/pipeline.h"

namespace graphmill {

class PassRunner {
 public:
  PassRunner(const Target& target, bool verifies, PassObserver* observer = nullptr)
      : target_(target), verifies_(verifies), observer_(observer) {}

  // One graph pass, or node passes that share a work list.
  void run(Graph& graph, const std::vector<const Pass*>& stage);
  void remark(const Pass& pass, std::string text);
  const std::vector<PassReport>& reports() const { return reports_; }

 private:
  void run_work_list(const std::vector<const Pass*>& stage, Rewriter& rewriter, DeclineListener& listener);
  void record(const Pass& pass, int changes);
  void verify_after(const Graph& graph, const std::set<std::string_view>& changers) const;

  const Target& target_;
  bool verifies_;
  PassObserver* observer_;
  std::vector<PassReport> reports_;
};

}  // namespace graphmill
