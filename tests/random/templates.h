// The text tests as building blocks. They reach the rare ops with valid attributes, and hold the pattern of
// every pass, so a new op or pass is covered as soon as it has a test.
#pragma once

#include "random/builder.h"

namespace graphmill::random_graphs {

struct Template {
  Subgraph graph;
  // The feeds that the case states.
  Feeds feeds;
  // Has effects, frames or subgraphs. Changes could make it endless or leave its effects unordered.
  bool is_delicate = false;
  bool has_frames = false;
};

// The cases under ops/ and passes/ of the working folder, less those that are meant to fail.
std::vector<Template> read_templates();
// Copies one into the graph, with other sizes and data, and reading values that are already there.
void graft_template(Builder& builder);

}  // namespace graphmill::random_graphs
