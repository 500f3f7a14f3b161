// How far deadness and frames reach in a graph, whether or not it can be structured.
//
// A value outside all loops is *sure* if it is live in every run that succeeds: because the predicates prove
// it, or because an output would be dead without it. A graph can be cut at its sure values.
#pragma once

#include <unordered_map>

#include "flow/interpreter_layout.h"

namespace graphmill::structuring {

class Deadness {
 public:
  // A loop is taken to reach its Exits once it has all its inputs, unless these are marked, by node id.
  Deadness(const Interpreter::Layout& layout, const std::vector<bool>& may_stall);

  // Of a node: that it runs, and just once.
  bool is_sure(const Node& node) const;
  bool is_sure(const Value& value) const;
  // Whether it belongs to no frame (flow/frames.h).
  bool is_free(const Node& node) const { return facts_[node.id()].is_free; }
  // The first Enter of the outermost loop that the node belongs to, or null.
  const Node* loop_of(const Node& node) const { return facts_[node.id()].loop; }
  // An Output that is dead unless the node runs, or the value is live. May be null.
  const Node* output_needing(const Node& node) const { return facts_[node.id()].needed_by; }
  const Node* output_needing(const Value& value) const;
  // The value of which this one is a copy, or itself.
  const Value& original_of(const Value& value) const;

 private:
  // Sorted claims that together are enough for a token to be live. Claim 2k + s says that predicate k is s.
  using Condition = std::vector<int>;

  struct Facts {
    Condition runs_if;
    const Node* loop = nullptr;
    const Node* needed_by = nullptr;
    const Value* original = nullptr;
    bool is_free = false;
    // Of a Switch: the claim that its predicate is false.
    int claim = 0;
  };

  void pass_need_back(const Node& node);
  void visit(const Node& node);
  void visit_loop(const Interpreter::Layout& layout, int frame, const std::vector<bool>& may_stall);
  Condition condition_of(const Value& value) const;
  Condition condition_of_inputs(const Node& node);
  Condition condition_of_merge(const Node& merge) const;
  void narrow(Condition& condition, const Condition& other);
  // One that nothing proves.
  int new_claim() { return 2 * predicate_count_++; }

  // By node id.
  std::vector<Facts> facts_;
  std::unordered_map<const Value*, const Node*> needed_values_;
  std::unordered_map<const Value*, int> claims_;
  int predicate_count_ = 0;
};

}  // namespace graphmill::structuring
