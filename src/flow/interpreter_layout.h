// What the token interpreter works out before it runs a graph: the frames, and an order for each.
#pragma once

#include "flow/interpreter.h"

namespace graphmill {

struct Interpreter::Layout {
  // A node, or else a whole inner frame.
  struct Item {
    const Node* node = nullptr;
    int frame = 0;
  };

  // Its Enter and Exit nodes belong to it.
  struct Frame {
    std::vector<Item> items;
    std::vector<const Node*> exits;
    std::vector<const Node*> next_iterations;
  };

  explicit Layout(const Graph& graph);

  const Graph& graph;
  // The first is the root.
  std::vector<Frame> frames;
};

}  // namespace graphmill
