// Records the first input whose buffer a node's output may take over. The mark is a permission: the memory
// planner decides.
#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <limits>

#include "flow/effect_order.h"
#include "ops/state/variables.h"
#include "passes/observer.h"
#include "pipeline/placement.h"

namespace graphmill {
namespace {

// A value and all its views share one buffer, so they are judged as a family.
class Families {
 public:
  explicit Families(const std::vector<Node*>& order) {
    for (size_t position = 0; position < order.size(); ++position) {
      const Node& node = *order[position];
      for (const Value* input : node.inputs()) {
        if (input == nullptr) continue;
        size_t& last = last_reads_[&root_of(*input)];
        last = std::max(last, node.is(ops::output) ? after_the_run : position);
      }
      if (node.op().is_view) roots_.emplace(&node.output(), &root_of(node.input(0)));
    }
  }

  const Value& root_of(const Value& value) const {
    const auto found = roots_.find(&value);
    return found != roots_.end() ? *found->second : value;
  }
  size_t last_read(const Value& root) const { return last_reads_.at(&root); }

 private:
  static constexpr size_t after_the_run = std::numeric_limits<size_t>::max();

  absl::flat_hash_map<const Value*, const Value*> roots_;
  absl::flat_hash_map<const Value*, size_t> last_reads_;
};

// The node may read the buffer through several inputs, as in x * x. Each of them must bear the overlap.
bool tolerates_overwriting(const Node& node, InputSet tolerated, const Value& root,
                           const Families& families) {
  for (int index = 0; index < node.input_count(); ++index) {
    if (!node.has_input(index) || &families.root_of(node.input(index)) != &root) continue;
    if ((tolerated & input_bit(index)) == 0 || !same_type(node.input(index).type(), node.output().type()))
      return false;
  }
  return true;
}

bool is_spare(const Node& node, const Value& root, size_t position, InputSet tolerated,
              const Families& families) {
  const Node& source = root.producer();
  if (source.is(ops::input))
    return decline(node, "an operand is an input of the graph, which is never written");
  if (source.is(ops::constant)) return decline(node, "an operand is a constant");
  if (source.is(ops::read_variable)) return decline(node, "an operand is a variable's value");
  if (families.last_read(root) != position)
    return decline(node, "an operand is read again later, or is an output of the graph");
  return tolerates_overwriting(node, tolerated, root, families) ||
         decline(node,
                 "an operand differs from the result in type or shape, or is also read in a way that bears "
                 "no overlap");
}

std::optional<int> first_spare_input(const Node& node, size_t position, const Families& families,
                                     const Target& target) {
  if (node.output_count() == 0 || node.op().is_view) return std::nullopt;
  const InputSet tolerated = node.output_count() == 1 ? target.choose(node).offer.in_place_inputs : 0;
  bool has_candidate = false;
  for (int index = 0; index < node.input_count(); ++index) {
    if (!node.has_input(index) || (tolerated & input_bit(index)) == 0) continue;
    if (is_spare(node, families.root_of(node.input(index)), position, tolerated, families)) return index;
    has_candidate = true;
  }
  if (!has_candidate) decline(node, "its kernel cannot write over any of its operands");
  return std::nullopt;
}

int mark_nodes(Rewriter& rewriter, const Target& target) {
  const std::vector<Node*> order = nodes_in_step_order(rewriter.graph());
  const Families families(order);
  int changed = 0;
  for (size_t position = 0; position < order.size(); ++position) {
    Node& node = *order[position];
    const std::optional<int> input = first_spare_input(node, position, families, target);
    if (input != node.in_place_input) ++changed;
    rewriter.mark_in_place(node, input);
  }
  return changed;
}

}  // namespace

const Pass passes::mark_in_place = {.name = "mark-in-place", .run_for_target = mark_nodes};

}  // namespace graphmill
