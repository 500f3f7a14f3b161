// Regions grow from their last node backwards. A node joins one only if all its readers are in it, so a
// region has one output, repeats no work and closes no cycle.
#include "passes/fuse_elementwise.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <ranges>
#include <unordered_map>

#include "ops/binary.h"
#include "ops/fused_elementwise.h"
#include "passes/matching.h"
#include "passes/observer.h"

namespace graphmill {
namespace {

// A constant that the program can hold itself. Its text would lose the bits of a NaN.
std::optional<float> number_of(const Value& value) {
  const std::optional<double> scalar = scalar_of(value);
  if (!scalar || std::isnan(*scalar) || value.producer().has_control_edges()) return std::nullopt;
  return static_cast<float>(*scalar);
}

bool is_single_element(const TensorType& type) {
  const std::optional<Shape> shape = type.constant_shape();
  return shape && element_count(*shape) == 1;
}

bool can_fuse(const Node& node, const Target& target) {
  if (!is_fusable(node.op()))
    return node.op().is_elementwise && decline(node, "the fused kernel lacks this op");
  if (node.has_control_edges()) return decline(node, "it has control edges");
  if (!node.engine.empty()) return decline(node, "its engine is chosen already");
  const TensorType& result = node.output().type();
  if (result.element != ElementType::float32) return decline(node, "it is not float32");
  if (!result.is_static()) return decline(node, "its shape is known only while running");
  if (target.choose(node).offer.family != "elementwise")
    return decline(node, "the vector engine's elementwise kernels do not run it");
  if (node.is(ops::pow) && !number_of(node.input(1)))
    return decline(node, "its exponent is not a constant number");
  // Numbers have no shape, so another operand must give the result its own.
  bool has_whole_operand = false;
  for (const Value* input : node.inputs()) {
    if (number_of(*input)) continue;
    const bool is_whole = same_type(input->type(), result);
    if (!is_whole && !is_single_element(input->type())) return decline(node, "an operand is broadcast");
    has_whole_operand = has_whole_operand || is_whole;
  }
  return has_whole_operand || decline(node, "no operand has the result's shape");
}

struct Region {
  // Readers before producers.
  std::vector<Node*> nodes;
  // What the nodes read from outside. These are also the values that are live before the earliest of them, so
  // a limit that holds at each stage of growth bounds the registers too.
  std::vector<const Value*> inputs;

  bool try_to_add(Node& node) {
    std::vector<const Value*> grown = inputs;
    std::erase(grown, &node.output());
    for (const Value* input : node.inputs()) {
      if (!number_of(*input) && std::ranges::count(grown, input) == 0) grown.push_back(input);
    }
    if (std::ssize(grown) > most_fused_values)
      return decline(node, "with its readers it would have too many inputs");
    inputs = std::move(grown);
    nodes.push_back(&node);
    return true;
  }
};

// The region that holds all the node's readers, if the node fits in with it.
Region* region_of_readers(const Node& node, const std::vector<Region*>& regions_by_id) {
  const std::vector<Use>& uses = node.output().uses();
  if (uses.empty()) return nullptr;
  Region* region = regions_by_id[uses.front().node->id()];
  const auto is_inside = [&](const Use& use) { return regions_by_id[use.node->id()] == region; };
  const auto fits = [&] {
    if (node.is_target) return decline(node, "it is asked for as a step");
    if (!std::ranges::all_of(uses, is_inside))
      return decline(node, "its readers are not all in one fused step");
    if (region == nullptr) return decline(node, "what reads it cannot be part of a fused elementwise step");
    const Node& last = *region->nodes.front();
    if (node.stream_label != last.stream_label) return decline(node, "its readers are on another stream");
    return same_type(node.output().type(), last.output().type()) ||
           decline(node, "its readers have another shape");
  };
  return fits() ? region : nullptr;
}

// Later regions come first.
std::deque<Region> find_regions(const Graph& graph, const Target& target) {
  std::deque<Region> regions;
  std::vector<Region*> regions_by_id(graph.id_limit());
  const std::vector<Node*> order = graph.ordered_nodes();
  for (Node* node : std::views::reverse(order)) {
    if (!can_fuse(*node, target)) continue;
    Region* region = region_of_readers(*node, regions_by_id);
    if (region == nullptr || !region->try_to_add(*node)) {
      region = &regions.emplace_back();
      region->try_to_add(*node);
    }
    regions_by_id[node->id()] = region;
  }
  return regions;
}

// Writes a region's program, a node at a time.
class Assembler {
 public:
  void add(const Node& node) {
    FusedInstruction instruction{.op = &node.op(), .attributes = node.fields()};
    for (int index = 0; index < node.input_count(); ++index)
      instruction.operands[index] = read(node.input(index));
    const auto spare = std::ranges::find(reads_left_, 0U);
    GRAPHMILL_ASSERT(spare != reads_left_.end());
    *spare = node.output().uses().size();
    instruction.target = registers_[&node.output()] = static_cast<int>(spare - reads_left_.begin());
    program.instructions.push_back(std::move(instruction));
  }

  std::vector<Value*> inputs;
  FusedElementwiseAttributes program;

 private:
  FusedOperand read(Value& value) {
    if (const auto found = registers_.find(&value); found != registers_.end()) {
      --reads_left_[found->second];
      return {FusedOperand::Kind::in_register, found->second};
    }
    if (const std::optional<float> number = number_of(value)) return {.number = *number};
    const auto index = static_cast<int>(std::ranges::find(inputs, &value) - inputs.begin());
    if (index == std::ssize(inputs)) inputs.push_back(&value);
    return {FusedOperand::Kind::input, index};
  }

  std::unordered_map<const Value*, int> registers_;
  // By register.
  std::array<size_t, most_fused_values> reads_left_ = {};
};

int fuse_regions(Rewriter& rewriter, const Target& target) {
  const std::deque<Region> regions = find_regions(rewriter.graph(), target);
  int fused = 0;
  for (const Region& region : std::views::reverse(regions)) {
    if (region.nodes.size() < 2) continue;
    Assembler assembler;
    for (const Node* node : std::views::reverse(region.nodes)) assembler.add(*node);
    rewriter.replace(*region.nodes.front(),
                     rewriter.add(ops::fused_elementwise, assembler.inputs, std::move(assembler.program)));
    rewriter.finish_rewrite();
    ++fused;
  }
  return fused;
}

}  // namespace

const Pass passes::fuse_elementwise = {.name = "fuse-elementwise", .run_for_target = fuse_regions};

}  // namespace graphmill
