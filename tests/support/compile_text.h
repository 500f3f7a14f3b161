// Programs from text graphs, for tests.
#pragma once

#include "ir/text.h"
#include "ops/op_set.h"
#include "pipeline/pipeline.h"
#include "plan/planner.h"

namespace graphmill {

inline Program compile_text(const std::string& nodes) {
  Graph graph = parse_graph("gmir 1\n" + nodes, all_ops());
  const Target target;
  run_pipeline(graph, target, {.verify = true});
  return plan(std::move(graph), target, true);
}

}  // namespace graphmill
