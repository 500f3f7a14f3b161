// A graph whose batch has a fixed size holds that size as constants: in shapes, and as the divisors of means.
// One process would have the combined size in their place, so they must be told from all other constants.
#pragma once

#include "passes/data_parallel/facts.h"

namespace graphmill::parallel {

// What the graphs of one step leave open.
struct Doubts {
  // Fails on a constant that may or may not be the batch's size.
  void require_none() const;

  std::string problem;
  // A factor on the rows that looks like a mean's. It is in doubt only if nothing shows how the loss is
  // reduced.
  std::string folded_mean;
  bool knows_reduction = false;
};

// Gives Exchange::count to the constants that count the examples.
void find_counts(const Graph& graph, GraphPlan& plan, const BatchSize& batch, bool is_subgraph,
                 Doubts& doubts);

}  // namespace graphmill::parallel
