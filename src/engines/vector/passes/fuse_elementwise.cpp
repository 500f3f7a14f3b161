// Regions grow from their last node backwards. A node joins one only if all its readers are in it, so a
// region has one output, repeats no work and closes no cycle.
#include <algorithm>
#include <cmath>
#include <deque>
#include <ranges>
#include <unordered_map>

#include "engines/target.h"
#include "engines/vector/passes/passes.h"
#include "ops/common/type_rules.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/fused_elementwise.h"
#include "ops/elementwise/unary.h"
#include "passes/common/matching.h"
#include "passes/observer.h"

namespace graphmill {
namespace {

// A constant that the program can hold itself. Its text would lose the bits of a NaN.
std::optional<float> number_of(const Value& value) {
  const std::optional<double> scalar = scalar_of(value);
  if (!scalar || std::isnan(*scalar) || value.producer().has_control_edges()) return std::nullopt;
  return static_cast<float>(*scalar);
}

bool is_boolean(const Value& value) {
  return value.type().element == ElementType::boolean;
}

// A program holds truth values as 1 and 0, so arithmetic does their logic. Null for what it cannot compute.
const Op* instruction_for(const Node& node) {
  if (node.is(ops::logical_and)) return &ops::min;
  if (node.is(ops::logical_or)) return &ops::max;
  // With 0.
  if (node.is(ops::logical_not)) return &ops::equal;
  if (node.is(ops::cast) && is_boolean(node.input(0))) return &ops::abs;
  return is_fusable(node.op()) ? &node.op() : nullptr;
}

// Sizes that are known only while running are taken to be equal. If they are not, some work is repeated.
bool look_alike(std::span<const Dim> first, std::span<const Dim> second) {
  return std::ranges::equal(first, second, [](const Dim& one, const Dim& other) {
    return one == other || (!one.is_known() && !other.is_known());
  });
}

std::span<const Dim> without_leading_ones(const Dims& shape) {
  return {std::ranges::find_if_not(shape, [](const Dim& size) { return size == 1; }), shape.end()};
}

// Whether the operands that are no numbers broadcast to the result's shape. All ranks are known.
bool give_shape(std::span<Value* const> operands, const Value& result) {
  std::optional<Dims> shape;
  for (const Value* operand : operands) {
    if (!number_of(*operand)) shape = broadcast_shapes(shape.value_or(Dims{}), *operand->type().shape);
  }
  return shape && look_alike(*shape, *result.type().shape);
}

bool can_fuse(const Node& node, const Target& target) {
  if (instruction_for(node) == nullptr)
    return node.op().is_elementwise && decline(node, "the fused kernel lacks this op");
  if (node.has_control_edges()) return decline(node, "it has control edges");
  if (node.is(ops::pow) && !number_of(node.input(1)))
    return decline(node, "its exponent is not a constant number");
  const auto is_held = [](const Value* value) {
    return value->type().element == ElementType::float32 || is_boolean(*value);
  };
  if (!is_held(&node.output()) || !is_held(&node.input(0))) return decline(node, "it is not float32");
  const auto has_rank = [](const Value* value) { return value->type().shape.has_value(); };
  if (!has_rank(&node.output()) || !std::ranges::all_of(node.inputs(), has_rank))
    return decline(node, "a rank is known only while running");
  const bool has_vector_twin = !is_boolean(node.output()) && !node.is(ops::cast);
  if (has_vector_twin && target.choose(node).offer.cost >= plain_cost)
    return decline(node, "the vector engine's elementwise kernels do not run it");
  return give_shape(node.inputs(), node.output()) || decline(node, "a number gives the result its shape");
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
    if (std::ssize(grown) > max_fused_values)
      return decline(node, "with its readers it would have too many inputs");
    inputs = std::move(grown);
    nodes.push_back(&node);
    return true;
  }
};

// The region that holds all the node's readers, if the node fits in with it.
Region* region_of_readers(const Node& node, const std::vector<Region*>& regions_by_id) {
  const Uses& uses = node.output().uses();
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
    return look_alike(without_leading_ones(*node.output().type().shape),
                      without_leading_ones(*last.output().type().shape)) ||
           decline(node, "its readers have another shape");
  };
  return fits() ? region : nullptr;
}

// Later regions come first.
std::deque<Region> find_regions(const Rewriter& rewriter, const Target& target) {
  std::deque<Region> regions;
  std::vector<Region*> regions_by_id(rewriter.graph().id_limit());
  const std::vector<Node*> order = rewriter.own_nodes();
  for (Node* node : std::views::reverse(order)) {
    if (!can_fuse(*node, target)) continue;
    Region* region = region_of_readers(*node, regions_by_id);
    if (region == nullptr || !region->try_to_add(*node)) {
      // Only floats can leave a program.
      if (is_boolean(node->output())) continue;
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
    FusedInstruction instruction{.op = instruction_for(node)};
    if (instruction.op == &node.op()) instruction.attributes = node.fields();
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
  std::array<size_t, max_fused_values> reads_left_ = {};
};

int fuse_regions(Rewriter& rewriter, const Target& target) {
  const std::deque<Region> regions = find_regions(rewriter, target);
  int fused = 0;
  for (const Region& region : std::views::reverse(regions)) {
    if (region.nodes.size() < 2) continue;
    Assembler assembler;
    for (const Node* node : std::views::reverse(region.nodes)) assembler.add(*node);
    // Symbolic sizes that are broadcast in another order may get another spelling.
    if (!give_shape(assembler.inputs, region.nodes.front()->output())) continue;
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
