// A graph whose batch has a fixed size holds that size as constants, where one process would have the
// combined size. No constant's value tells whether it was computed from that size, so only its place in the
// graph counts.
#pragma once

#include "passes/data_parallel/facts.h"

namespace graphmill::parallel {

// Gives Exchange::count to the divisors of means and to the counts of metrics. Fails on any other constant
// that scales a loss, or a sum over the batch that is no mean.
void find_counts(const Graph& graph, GraphPlan& plan, const BatchSize& batch);

}  // namespace graphmill::parallel
