// What the report page shows of a compilation: the graph before and after, and what each pass did in between.
#pragma once

#include <set>
#include <unordered_map>

#include "passes/observer.h"
#include "report/page_sketch.h"

namespace graphmill {

// Nodes come and go, so a note is tied to the names of the user's nodes.
struct PassNote {
  std::string pass;
  std::string text;
  std::vector<std::string> sources;
};

// Goes in PipelineOptions::observer, for one compilation.
class History final : public PassObserver {
 public:
  void begin(const Graph& root) override;
  void end(const Graph& root) override;
  void begin_stage(const Graph& graph, const Pass& first) override;
  void end_stage(const Graph& graph, const Pass& first) override;
  void rewrote(const Pass& pass, const Node& node, std::span<Node* const> around) override;
  void declined(const Pass& pass, const Node& node, std::string_view reason) override;

  GraphSketch before;
  GraphSketch after;
  // Both in the order of events.
  std::vector<PassNote> changes;
  std::vector<PassNote> declined_fusions;

 private:
  // What has become of one of the user's nodes. A graph pass is judged by how this differs afterwards.
  struct Standing {
    std::multiset<std::string_view> ops;
    std::set<std::string> types;
    std::set<std::string_view> engines;
    int depth = 0;
    size_t control_edges = 0;
    bool is_marked = false;
  };
  using Standings = std::map<std::string, Standing>;

  static void add_standings(const Graph& graph, int depth, Standings& standings);
  static std::string difference(const Standing& was, const Standing& is);
  void note_producers(const Node& node);

  InPlaceReasons in_place_reasons_;
  // The rest is about the present stage.
  Standings standings_;
  // An erased node has forgotten its own.
  std::unordered_map<const Node*, std::vector<const Node*>> producers_;
  // A work list may come back to a node, and then only the last word counts. By node id and pass.
  std::map<std::pair<int, std::string_view>, std::pair<const Node*, PassNote>> open_declines_;
};

}  // namespace graphmill
