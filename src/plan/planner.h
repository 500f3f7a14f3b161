// Turns a placed graph into a program: orders the steps, builds their kernels, and gives each value a buffer.
#pragma once

#include "engines/target.h"
#include "plan/program.h"

namespace graphmill {

// Takes the graph apart as it goes, so that a weight is freed as soon as its packed copy exists.
Program plan(Graph graph, const Target& target, bool reuse_memory);
// The packer serves all kernels, those of subgraphs too, in an order that depends only on the graph.
Program plan(Graph graph, const Target& target, bool reuse_memory, Packer& packer);

}  // namespace graphmill
