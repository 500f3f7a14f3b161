#include "flow/interpreter_layout.h"

#include <algorithm>
#include <set>

#include "flow/effect_order.h"
#include "flow/frames.h"

namespace graphmill {
namespace {

constexpr int root = 0;
constexpr int no_frame = -1;
constexpr int deepest_nesting = 100;

// Finds the frame that each node runs in.
class FrameFinder {
 public:
  FrameFinder(const std::vector<Node*>& nodes, int id_limit) : homes(id_limit), result_frames_(id_limit) {
    // An Enter of a free value does not tell its frame's parent, so each sweep may learn what the next needs.
    for (int sweep = 0; sweep <= deepest_nesting; ++sweep) {
      learnt_ = false;
      complaint_.clear();
      for (const Node* node : nodes) place(*node);
      if (!learnt_) break;
    }
    if (!complaint_.empty()) throw Error(ErrorKind::bad_model, complaint_);
    for (int frame = 1; frame < std::ssize(parents); ++frame) {
      if (learnt_ || depth_of(frame) > deepest_nesting) {
        fail(ErrorKind::bad_model, "{}: its frame lies inside itself, or more than {} deep",
             describe(*first_enters[frame]), deepest_nesting);
      }
    }
  }

  int depth_of(int frame) const {
    int depth = 0;
    for (; frame != root && depth <= deepest_nesting; frame = parents[frame]) ++depth;
    return depth;
  }

  // By node id. Free nodes run in the root.
  std::vector<int> homes;
  // By frame.
  std::vector<int> parents = {root};
  std::vector<const Node*> first_enters = {nullptr};

 private:
  void complain(const Node& node, std::string_view fault) {
    if (complaint_.empty()) complaint_ = fmt::format("{}: {}", describe(node), fault);
  }

  int frame_of_inputs(const Node& node) {
    int frame = no_frame;
    for (const Node* before : predecessors_of(node)) {
      const int other = result_frames_[before->id()];
      if (other == no_frame) continue;
      if (frame != no_frame && other != frame) complain(node, "its inputs come from different frames");
      frame = other;
    }
    return frame;
  }

  int enter_frame(const Node& enter, int from) {
    const auto [known, is_new] = numbers_.emplace(enter.attributes<EnterAttributes>().frame, parents.size());
    const int frame = known->second;
    if (is_new) {
      parents.push_back(root);
      first_enters.push_back(&enter);
    }
    // A wrong guess about an earlier frame makes values seem to be in the root, so only inner frames count.
    if (from > root && parents[frame] == root) {
      parents[frame] = from;
      learnt_ = true;
    }
    if (from != no_frame && from != parents[frame])
      complain(enter, "its frame is entered from two different frames");
    return frame;
  }

  void place(const Node& node) {
    int frame = frame_of_inputs(node);
    if (node.is(ops::enter)) frame = enter_frame(node, frame);
    if (frame == no_frame && (node.op().has_effects || node.is(ops::input) || is_frame_op(node)))
      frame = root;
    homes[node.id()] = std::max(frame, root);
    result_frames_[node.id()] = node.is(ops::exit) ? parents[frame] : frame;
    if (frame == root && (node.is(ops::exit) || node.is(ops::next_iteration)))
      complain(node, "it is in no frame");
    if (frame > root && node.is(ops::output)) complain(node, "a value inside a loop cannot be fetched");
  }

  std::vector<int> result_frames_;
  std::map<std::string_view, int> numbers_;
  std::string complaint_;
  bool learnt_ = false;
};

void check_loops(const std::vector<Node*>& nodes, const FrameFinder& found) {
  std::set<int> with_condition = {root};
  std::map<std::string_view, const Node*> merges;
  for (const Node* node : nodes) {
    if (node->is(ops::loop_cond)) with_condition.insert(found.homes[node->id()]);
    if (node->is(ops::merge)) merges[node->attributes<BackEdgeAttributes>().back_edge] = node;
  }
  for (const Node* node : nodes) {
    if (!with_condition.contains(found.homes[node->id()]))
      fail(ErrorKind::bad_model, "{}: its frame has no LoopCond", describe(*node));
    if (!node->is(ops::next_iteration)) continue;
    const auto merge = merges.find(node->attributes<BackEdgeAttributes>().back_edge);
    if (merge == merges.end()) continue;
    if (found.homes[merge->second->id()] != found.homes[node->id()] ||
        merge->second->output().type().element != node->output().type().element) {
      fail(ErrorKind::bad_model, "{}: it feeds {}, which has another frame or element type", describe(*node),
           describe(*merge->second));
    }
  }
}

}  // namespace

Interpreter::Layout::Layout(const Graph& graph) : graph(graph) {
  const std::vector<Node*> nodes = graph.ordered_nodes();
  const FrameFinder found(nodes, graph.id_limit());
  check_loops(nodes, found);
  frames.resize(found.parents.size());

  // Seen from its parent, a frame is one task.
  std::vector<std::vector<Task>> tasks(frames.size());
  std::vector<int> frame_tasks(frames.size(), -1);
  std::vector<int> node_tasks(graph.id_limit());
  const auto add_task = [&](int frame, Item item) {
    frames[frame].items.push_back(item);
    tasks[frame].emplace_back();
    return static_cast<int>(tasks[frame].size()) - 1;
  };
  for (const Node* node : nodes) {
    const int home = found.homes[node->id()];
    const Urgency urgency = urgency_of(*node);
    node_tasks[node->id()] = add_task(home, {node});
    tasks[home].back().urgency = urgency;
    for (int frame = home; frame != root; frame = found.parents[frame]) {
      if (frame_tasks[frame] < 0) frame_tasks[frame] = add_task(found.parents[frame], {nullptr, frame});
      if (urgency > Urgency::at_once)
        tasks[found.parents[frame]][frame_tasks[frame]].urgency = Urgency::update;
    }
    if (node->is(ops::exit)) frames[home].exits.push_back(node);
    if (node->is(ops::next_iteration)) frames[home].next_iterations.push_back(node);
    for (const Node* before : predecessors_of(*node)) {
      // Each end climbs to the innermost frame that holds both.
      std::pair from(found.homes[before->id()], node_tasks[before->id()]);
      std::pair to(home, node_tasks[node->id()]);
      if (before->is(ops::exit)) from = {found.parents[from.first], frame_tasks[from.first]};
      while (from.first != to.first) {
        auto& deeper = found.depth_of(from.first) > found.depth_of(to.first) ? from : to;
        deeper = {found.parents[deeper.first], frame_tasks[deeper.first]};
      }
      tasks[from.first][from.second].followers.push_back(to.second);
    }
  }

  for (size_t frame = 0; frame < frames.size(); ++frame) {
    const std::vector<Item> items = std::exchange(frames[frame].items, {});
    for (const int index : schedule(tasks[frame])) frames[frame].items.push_back(items[index]);
    if (frames[frame].items.size() < items.size())
      fail(ErrorKind::unsupported, "a loop needs its own result before it can start");
  }
}

}  // namespace graphmill
