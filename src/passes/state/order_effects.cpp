// Once control flow is structured, a control edge matters only where it orders two effects. So effects that
// touch the same state get edges, as do those that the graph had put in order. The other edges, which would
// stand in the way of every rewrite, are dropped.
#include <algorithm>

#include "flow/effect_order.h"
#include "flow/frames.h"
#include "flow/state_access.h"
#include "ir/graph_copy.h"
#include "ops/state/variables.h"
#include "passes/pass.h"

namespace graphmill {
namespace {

// Where more effects than this meet in one node, the last stands for all, which keeps the edges linear.
constexpr size_t widest_frontier = 8;

// Places in the order of effects.
using Positions = std::vector<int>;

void sort_and_merge(Positions& positions) {
  std::ranges::sort(positions);
  positions.erase(std::ranges::unique(positions).begin(), positions.end());
}

// Every edge leads forward in the order of effects, so none closes a cycle.
class EffectEdges {
 public:
  explicit EffectEdges(const Graph& graph)
      : nodes(nodes_in_effect_order(graph)),
        before(nodes.size()),
        positions_(graph.id_limit()),
        frontiers_(nodes.size()),
        needs_(nodes.size()) {
    for (const Node* node : nodes) {
      positions_[node->id()] = static_cast<int>(accesses_.size());
      accesses_.push_back(state_accesses_of(*node));
    }
    for (int position = static_cast<int>(nodes.size()); position-- > 0;) pass_need_back(position);
    for (int position = 0; position < std::ssize(nodes); ++position) {
      if (needs_[position] != Need::nothing) find_frontier(position);
      for (const int earlier : frontiers_[position]) {
        // An effect that stands for its frontier has those edges already.
        if (is_effect(position) && earlier != position && !conflict(earlier, position))
          before[position].push_back(earlier);
      }
      order_accesses(position);
    }
    for (Positions& positions : before) sort_and_merge(positions);
  }

  int position_of(const Node& node) const { return positions_[node.id()]; }

  std::vector<Node*> nodes;
  // The control inputs that each node is to have.
  std::vector<Positions> before;

 private:
  // Which of a node's nearest effects a later effect waits for. A read whose value merely flows there is left
  // to its data edges.
  enum class Need : std::uint8_t { nothing, all_but_reads, all };

  struct Part {
    std::optional<int> writer;
    Positions readers;
  };

  bool is_effect(int position) const { return !accesses_[position].empty(); }

  void pass_need_back(int position) {
    if (is_effect(position)) needs_[position] = Need::all_but_reads;
    if (needs_[position] == Need::nothing) return;
    for (const Node* earlier : nodes[position]->control_inputs()) needs_[position_of(*earlier)] = Need::all;
    for (const Value* input : nodes[position]->inputs()) {
      if (input == nullptr) continue;
      Need& need = needs_[position_of(input->producer())];
      need = std::max(need, needs_[position]);
    }
  }

  void find_frontier(int position) {
    Positions& frontier = frontiers_[position];
    const auto take = [&](const Node& node, bool wants_reads) {
      const int earlier = position_of(node);
      if (is_effect(earlier) && (wants_reads || !node.is(ops::read_variable))) {
        frontier.push_back(earlier);
      } else {
        std::ranges::copy(frontiers_[earlier], std::back_inserter(frontier));
      }
    };
    for (const Node* earlier : nodes[position]->control_inputs()) take(*earlier, true);
    for (const Value* input : nodes[position]->inputs()) {
      if (input != nullptr) take(input->producer(), needs_[position] == Need::all);
    }
    sort_and_merge(frontier);
    if (frontier.size() <= widest_frontier) return;
    const int last = is_effect(position) ? position : frontier.back();
    std::ranges::remove_copy(frontier, std::back_inserter(before[last]), last);
    frontier = {last};
  }

  // Such a pair is ordered by its accesses anyway.
  bool conflict(int first, int second) const {
    if (accesses_[first].size() > accesses_[second].size()) std::swap(first, second);
    return std::ranges::any_of(accesses_[first], [&](const auto& access) {
      const auto other = accesses_[second].find(access.first);
      return other != accesses_[second].end() && (access.second || other->second);
    });
  }

  void order_accesses(int position) {
    for (const auto& [name, writes] : accesses_[position]) {
      Part& part = parts_[name];
      if (part.writer && (!writes || part.readers.empty())) before[position].push_back(*part.writer);
      if (writes) {
        std::ranges::copy(part.readers, std::back_inserter(before[position]));
        part = {position};
      } else {
        part.readers.push_back(position);
      }
    }
  }

  // By node id.
  Positions positions_;
  std::vector<StateAccesses> accesses_;
  // The nearest effects that lead to each node.
  std::vector<Positions> frontiers_;
  std::vector<Need> needs_;
  std::map<std::string_view, Part> parts_;
};

int count_changes(const EffectEdges& edges) {
  int changes = 0;
  for (size_t position = 0; position < edges.nodes.size(); ++position) {
    const Positions& wanted = edges.before[position];
    changes += static_cast<int>(wanted.size());
    for (const Node* earlier : edges.nodes[position]->control_inputs())
      changes += std::ranges::binary_search(wanted, edges.position_of(*earlier)) ? -1 : 1;
  }
  return changes;
}

int order_graph(Rewriter& rewriter) {
  const Graph& graph = rewriter.graph();
  const std::vector<Node*> nodes = graph.ordered_nodes();
  if (std::ranges::any_of(nodes, [](const Node* node) { return is_frame_op(*node); })) return 0;
  const auto needs_order = [](const Node* node) {
    return node->has_control_edges() || (node->op().has_effects && !node->is(ops::output));
  };
  if (std::ranges::none_of(nodes, needs_order)) return 0;
  const EffectEdges edges(graph);
  const int changes = count_changes(edges);
  if (changes == 0) return 0;
  GraphCopy copy(graph);
  for (const Node* node : nodes) copy.copy(*node);
  for (const Node* node : nodes) {
    for (const int earlier : edges.before[edges.position_of(*node)])
      copy.graph.add_control_edge(copy.copy_of(*edges.nodes[earlier]), copy.copy_of(*node));
  }
  rewriter.replace_graph(std::move(copy.graph));
  return changes;
}

}  // namespace

const Pass passes::order_effects = {.name = "order-effects", .run = order_graph};

}  // namespace graphmill
