// What recipes build with. They need not be careful: a node that the type rules refuse ends the recipe, and
// what it has added until then stays.
#pragma once

#include <absl/functional/function_ref.h>

#include <array>

#include "ir/graph.h"
#include "ops/state/variables.h"
#include "random/dice.h"
#include "random/trial.h"

namespace graphmill::random_graphs {

struct Template;

// What a graph shares with its subgraphs.
struct World {
  World(uint64_t seed, std::span<const Template> templates);

  // A symbol, which is given values on its first use.
  Dim symbol(const std::string& name);
  // Sizes that are not known count as 3.
  Shape shape_in_run(const Dims& dims, size_t run) const;
  // The most over the runs.
  int64_t elements_of(const Dims& dims) const;
  std::string new_name(std::string_view stem) { return fmt::format("{}{}", stem, names++); }

  Dice dice;
  std::span<const Template> templates;
  // Large enough for kernels to use threads.
  bool is_large;
  bool has_extremes;
  // The percentage of nodes that are changed as they are added, which turns patterns into near misses.
  int mutation_rate;
  ElementType real;
  std::array<Bindings, 2> bindings;
  std::array<Feeds, 2> feeds;
  std::vector<VariableAttributes> variables;
  Feeds initial_values;
  // Templates' names for state and frames would clash, so a graph takes only one that has such.
  bool has_stateful_template = false;
  int names = 0;
};

// Ends the recipe unless the condition holds.
void need(bool condition);
// Says whether the action got to its end.
bool attempt(absl::FunctionRef<void()> action);
// Ends the recipe if the rank is unknown, or below `min_rank`.
const Dims& shape_of(const Value& value, int min_rank = 0);
ElementType element_of(const Value& value);

// Adds nodes to one region: the root, a subgraph, or a branch or loop made of frame ops.
class Builder {
 public:
  Builder(World& world, Graph& graph, int depth)
      : world(world), dice(world.dice), graph(graph), depth(depth) {}

  // May mutate the node. Its outputs join the pool, and the first is returned.
  Value& add(const Op& op, std::vector<Value*> inputs, Attributes attributes = {});
  // Does neither.
  Node& add_exactly(const Op& op, std::vector<Value*> inputs, Attributes attributes = {});
  // Makes the node the next in the region's chain of effects.
  Node& in_order(Node& node);
  void offer(Node& node);

  Value& constant(Tensor tensor) { return graph.add_constant(std::move(tensor)); }
  Value& scalar(ElementType element, double value);
  Value& integers(const Shape& values);
  // Only the root has inputs. `make` gives the feed for a run's shape.
  Value& input(const TensorType& type, absl::FunctionRef<Tensor(const Shape&)> make);
  // A constant, or at times an input that is always fed this.
  Value& parameter(const Tensor& tensor);
  Value& weights(ElementType element, const Dims& dims);
  // An input, or a constant where there can be none.
  Value& fresh(ElementType element, const Dims& dims);
  // From the pool, or new.
  Value& operand(ElementType element, const Dims& dims);
  // The same, with a shape that broadcasts to the value's.
  Value& partner(const Value& value);

  // A value from the pool, most often a recent one, or null.
  Value* find(absl::FunctionRef<bool(const TensorType&)> suits);
  // Floats of a rank within these bounds, from the pool or new.
  Value& floats(int min_rank = 0, int max_rank = 5);
  // The same for any element type that is a number.
  Value& numbers(int min_rank = 0, int max_rank = 5);

  // Often small, and otherwise next to a vector width or a tile's edge.
  int64_t size();
  // A size or a symbol.
  Dim dim();
  // Counted from either end.
  int64_t axis_of(const Value& value);

  World& world;
  Dice& dice;
  Graph& graph;
  const int depth;
  bool allows_frames = true;
  // The values that recipes may read, each after those that it depends on.
  std::vector<Value*> pool;
  // The latest effect, or the node that is dead whenever the region is. May be null.
  Node* anchor = nullptr;

 private:
  Dims random_dims(int min_rank, int max_rank);
};

}  // namespace graphmill::random_graphs
