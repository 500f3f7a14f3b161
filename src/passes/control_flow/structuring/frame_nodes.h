// Questions about single nodes that the passes on frames share.
#pragma once

#include "flow/frames.h"
#include "ops/shape/shape.h"

namespace graphmill {

inline bool is_free_constant(const Node& node) {
  return node.is(ops::constant) && node.control_inputs().empty();
}

inline bool is_constant_enter(const Node& node) {
  return node.is(ops::enter) && node.attributes<EnterAttributes>().is_constant;
}

// Whether the node is the Merge of a loop variable.
inline bool closes_loop(const Node& node) {
  return node.is(ops::merge) && !node.attributes<BackEdgeAttributes>().back_edge.empty();
}

inline bool is_position_read(const Node& node) {
  return node.is(ops::merge) && !node.output(1).uses().empty();
}

// Whether each output that is live is the node's first input.
inline bool passes_input_on(const Node& node) {
  return node.is(ops::identity) || node.is(ops::route) || is_constant_enter(node);
}

// The consumers of the outputs, then the control outputs.
inline std::vector<const Node*> successors_of(const Node& node) {
  std::vector<const Node*> nodes;
  for (int index = 0; index < node.output_count(); ++index) {
    for (const Use& use : node.output(index).uses()) nodes.push_back(use.node);
  }
  nodes.insert(nodes.end(), node.control_outputs().begin(), node.control_outputs().end());
  return nodes;
}

}  // namespace graphmill
