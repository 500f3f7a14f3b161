// The control edges that keep a node in its frame and branch, and after the effects that it must follow.
//
// A node is bound if waiting for it means anything. Where there are frames, that is all but the free nodes
// of ops/control/frames.h. Elsewhere it is only effects and what follows them, so most graphs get no control
// edges.
#pragma once

#include <unordered_map>

#include "ir/graph.h"

namespace graphmill::tensorflow {

using Nodes = std::vector<Node*>;

class Ties {
 public:
  // Without updates, reads of variables need no order.
  Ties(Graph& graph, bool has_frames, bool has_updates)
      : graph_(graph), has_frames_(has_frames), has_updates_(has_updates) {}

  bool has_frames() const { return has_frames_; }
  bool has_updates() const { return has_updates_; }

  // What to wait for in order to follow the values.
  Nodes to(std::span<Value* const> values);
  // A list that means the same and is short, so that many nodes can wait for it.
  Nodes joined(Nodes nodes, const std::string& source);
  // Adds the control edges. Every node must come through here once it has its inputs.
  void settle(Node& node, const Nodes& before = {});

  // Settles the nodes that were made from one of TensorFlow's, so that its outputs and effects follow its
  // inputs and `controls`, used or not. An output may be swapped for an Identity of it. Returns what a
  // control edge from TensorFlow's node waits for.
  Nodes settle_all(const std::string& source, Nodes added, std::span<Value* const> inputs,
                   const Nodes& controls, std::vector<Value*>& outputs);

 private:
  bool is_bound(const Node& node) const { return node.id() < std::ssize(bound_) && bound_[node.id()]; }
  bool binds(const Node& node) const;
  Node& add_identity(Value& value, const std::vector<std::string>& sources);

  Graph& graph_;
  bool has_frames_;
  bool has_updates_;
  // By id.
  std::vector<bool> bound_;
  // An Identity for each port of a Switch, since a control edge cannot name a port.
  std::unordered_map<const Value*, Node*> ports_;
};

}  // namespace graphmill::tensorflow
