// The counts of metrics in a graph with a fixed batch size, and what the search for other counts shares.
#pragma once

#include <unordered_set>

#include "passes/data_parallel/facts.h"

namespace graphmill::parallel {

bool only_copies(const Node& node);
// Whether the node adds or subtracts its inputs, element by element.
bool adds(const Node& node);
const Value& origin_of(const Value& value);
bool is_variable(const Value& value);
// Whether the node adds or subtracts, and a variable is assigned the result.
bool accumulates(const Node& node);

// Of a Reduce, or of the sum whose gradient a node spreads: the number of terms in each of its elements.
double terms_of(const Node& node);
bool is_multiple_of_batch(double number, const BatchSize& batch);

void mark_as_count(const Node& node, int index, NodePlan& plan);
[[noreturn]] void refuse_constant(const Node& constant);

// A metric adds the number of examples to one variable. To another it adds a sum of as many terms, or a mean
// times that number. Marks those numbers, and gives the sums. Fails on such a count without a total.
std::unordered_set<const Node*> find_metrics(const Graph& graph, GraphPlan& plan, const BatchSize& batch);

}  // namespace graphmill::parallel
