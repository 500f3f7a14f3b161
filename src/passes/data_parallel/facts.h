// How each value of a training step relates to the value that one process would compute from the batches of
// all ranks together.
#pragma once

#include <set>
#include <unordered_map>

#include "ir/graph.h"

namespace graphmill::parallel {

enum class Kind : std::uint8_t {
  whole,    // That very value, on every rank.
  size,     // Integers that follow from the size of this rank's batch.
  rows,     // The part that belongs to this rank's examples. Also a sequence of such parts.
  term,     // The ranks' values add up to it.
  unknown,  // None of these. No variable may depend on it.
};

struct Fact {
  Kind kind = Kind::whole;
  // Of rows, the axis that runs over the batch. Of sizes, the position of the batch's size.
  std::optional<int> axis;
  // Of rows: they hold row numbers, which start anew on each rank.
  bool has_row_numbers = false;
  // Of sizes: their product is proportional to the batch's size, so it adds up over the ranks.
  bool is_count = false;
  // Of a term: the sum of a mean, which is still to be divided.
  bool is_mean = false;
  // These two are for whole values. Positions count among the rows of all ranks.
  bool is_zero = false;
  bool is_position = false;
  // Why it is unknown.
  std::string problem;
  // Of rows: each is a sum over the examples of this rank that share an index, so one term of the real row.
  bool is_merged = false;

  bool operator==(const Fact& other) const = default;
};

bool is_one_number(const Value& value);
// Whether the input is in the set. Inputs past those that have a bit are only in the set of all.
bool is_among(int input, InputSet set);
// Those of the node's inputs that are in the set, and present.
std::vector<Value*> inputs_among(const Node& node, InputSet set);
// Whether the output holds the numbers of input 0, each in its place, if perhaps in another type.
bool keeps_numbers(const Node& node);

Fact rows_along(std::optional<int> axis);
// `what` goes on from the node's description.
Fact problem_at(const Node& node, std::string_view what);

// The batch's size as the graph's types show it: in symbols, or as a constant.
struct BatchSize {
  // 0 for a size that does not depend on the batch's and 1 for one that is proportional to it.
  std::optional<int> degree_of(const Dim& dim) const;
  bool may_be_on(const Dim& dim) const;
  // The only axis that the batch may be on.
  std::optional<int> only_axis_in(const TensorType& type) const;
  bool is_absent_from(const TensorType& type) const;

  std::set<std::string> symbols;
  std::set<std::string> other_symbols;
  // Set once the graph is seen to hold the size as a constant.
  std::optional<int64_t> fixed;
  // Whether the batches of one step may be padded to different lengths.
  bool has_own_lengths = false;
};

// A node with the facts of its inputs, of which none is a term or unknown.
struct Site {
  const Node& node;
  std::vector<Fact> inputs;
  const BatchSize& batch;
  // Whether the first output flows into a variable element by element, and so cannot have the batch's axis.
  bool shapes_variable = false;
  bool is_in_loop = false;
  bool is_in_subgraph = false;

  bool has(int index, Kind kind) const { return index < std::ssize(inputs) && inputs[index].kind == kind; }
  bool has_any(Kind kind) const;
};

// Set where the type gives the value's elements, which then tell all.
std::optional<Fact> fact_from_contents(const TensorType& type, const BatchSize& batch);
// For a node that reads sizes and no rows.
Fact fact_from_sizes(const Site& site);
// For an output of a node that reads rows, or gives something the shape of rows.
Fact fact_from_rows(const Site& site, int output);
// Checks the axis against the type, or finds it there.
Fact rows_in(const Site& site, const TensorType& type, std::optional<int> axis);

// What a node is to read in place of an input. A count is a constant to multiply by the number of batches.
enum class Exchange : std::uint8_t { none, sum, rows, count };
// What is to happen to a node.
enum class Change : std::uint8_t { none, extreme_of_ranks, own_random_numbers };

struct GraphPlan;

struct NodePlan {
  // Empty, or one for each input.
  std::vector<Exchange> inputs;
  Change change = Change::none;
  std::vector<GraphPlan> graphs;
};

struct GraphPlan {
  std::unordered_map<const Value*, Fact> facts;
  // By node id.
  std::vector<NodePlan> nodes;
};

// Whether any of the node's inputs is of that kind.
bool reads(const Node& node, Kind kind, const GraphPlan& plan);

// `inputs` has a fact for each of the graph's. Fails if an update would not be the same on all ranks.
GraphPlan plan_exchanges(const Graph& graph, const std::vector<Fact>& inputs, BatchSize& batch);
// The graph with collective ops, whose number is added to `collectives`.
Graph add_exchanges(const Graph& graph, const GraphPlan& plan, int& collectives);

}  // namespace graphmill::parallel
