#include "plan/planner.h"

#include <unordered_map>

#include "base/error_context.h"
#include "ops/branching.h"
#include "ops/control_flow.h"
#include "plan/buffers.h"

namespace graphmill {
namespace {

Program plan_subgraph(const Graph& graph, const Target& target, bool reuse_memory, Packer& packer);

class StepBuilder {
 public:
  StepBuilder(Program& program, const Target& target, Packer& packer)
      : program_(program), target_(target), packer_(packer) {}

  void add(const Node& node) {
    if (node.is(ops::input)) {
      program_.inputs.push_back({node.output().name, add_slot(node.output())});
    } else if (node.is(ops::constant)) {
      const int slot = add_slot(node.output());
      const Tensor& value = *node.output().constant();
      program_.slots[slot].constant = {{value.type, value.shape}};
    } else if (node.is(ops::output)) {
      add_port(node.attributes<OutputAttributes>(), read(node.input(0), true));
    } else {
      add_step(node);
    }
  }

 private:
  void add_port(const OutputAttributes& output, int slot) {
    const bool is_root = program_.state != nullptr;
    if (is_root && output.summary != SummaryKind::none) {
      program_.summaries.push_back({{output.name, slot}, output.summary});
    } else {
      program_.outputs.push_back({output.name, slot});
    }
  }

  int add_slot(const Value& value) {
    program_.slots.push_back({value.name, value.type()});
    return slots_[&value] = static_cast<int>(program_.slots.size()) - 1;
  }

  int read(const Value& value, bool needs_elements) {
    const int slot = slots_.at(&value);
    if (needs_elements && value.constant() != nullptr) program_.slots[slot].constant = *value.constant();
    return slot;
  }

  void add_step(const Node& node) {
    const auto [engine, offer] = target_.choose(node);
    Step step{.op = &node.op(),
              .attributes = node.fields(),
              .tolerated_overlaps = offer.in_place_inputs,
              .in_place_input = node.in_place_input,
              .description = describe(node),
              .sources = node.sources,
              .engine = std::string(engine->name()),
              .family = std::string(offer.family),
              .takes_stream = engine->takes_stream()};
    for (int index = 0; index < node.input_count(); ++index) {
      const bool is_packed = (offer.packed_inputs & input_bit(index)) != 0;
      step.inputs.push_back(node.has_input(index) ? read(node.input(index), !is_packed) : absent);
      if (node.has_input(index) && !node.input(index).type().is_static()) step.is_late = true;
    }
    for (int index = 0; index < node.output_count(); ++index) {
      step.outputs.push_back(add_slot(node.output(index)));
      if (!node.output(index).type().is_static()) step.is_late = true;
    }
    with_context(step.description, [&] {
      if (offer.build) step.kernel = offer.build(packer_);
      if (offer.family != subgraph_family) return;
      // The graphs would keep weights alive that are needed only in packed form.
      step.attributes = {};
      for (const Subgraph& graph : subgraphs_of(node))
        step.programs.push_back(plan_subgraph(*graph, target_, program_.reuses_memory, packer_));
    });
    program_.has_effects = program_.has_effects || touches_state(node);
    program_.steps.push_back(std::move(step));
  }

  Program& program_;
  const Target& target_;
  Packer& packer_;
  std::unordered_map<const Value*, int> slots_;
};

Program plan_subgraph(const Graph& graph, const Target& target, bool reuse_memory, Packer& packer) {
  Program program;
  program.reuses_memory = reuse_memory;
  StepBuilder builder(program, target, packer);
  for (const Node* node : graph.ordered_nodes()) builder.add(*node);
  assign_buffers(program);
  return program;
}

// Unhooks a planned node from its constants, and lets go of those that no later node reads.
void release_constants(Graph& graph, Node& node) {
  for (int index = 0; index < node.input_count(); ++index) {
    if (!node.has_input(index) || node.input(index).constant() == nullptr) continue;
    Value& constant = node.input(index);
    graph.set_input(node, index, nullptr);
    if (constant.uses().empty()) graph.erase(constant.producer());
  }
}

}  // namespace

Program plan(Graph graph, const Target& target, bool reuse_memory) {
  Packer packer;
  return plan(std::move(graph), target, reuse_memory, packer);
}

Program plan(Graph graph, const Target& target, bool reuse_memory, Packer& packer) {
  Program program;
  program.reuses_memory = reuse_memory;
  program.state = graph.state ? graph.state : std::make_shared<State>();
  StepBuilder builder(program, target, packer);
  for (Node* node : graph.ordered_nodes()) {
    builder.add(*node);
    release_constants(graph, *node);
  }
  assign_buffers(program);
  return program;
}

}  // namespace graphmill
