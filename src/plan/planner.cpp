#include "plan/planner.h"

#include <absl/container/flat_hash_map.h>

#include "base/error_context.h"
#include "base/run_budget.h"
#include "flow/effect_order.h"
#include "flow/state_access.h"
#include "ops/control/branching.h"
#include "ops/control/control_flow.h"
#include "ops/data/named_paths.h"
#include "plan/buffers.h"
#include "plan/sharing_packer.h"
#include "plan/streams.h"

namespace graphmill {
namespace {

Program plan_subgraph(const Graph& graph, const Target& target, bool reuse_memory, Packer& packer);

class StepBuilder {
 public:
  StepBuilder(Program& program, const Graph& graph, const Target& target, Packer& packer, bool is_root)
      : program_(program),
        graph_(graph),
        target_(target),
        packer_(packer),
        is_root_(is_root),
        steps_(graph.id_limit(), absent) {
    for (const Node* input : graph.inputs())
      program_.inputs.push_back({input->output().name, add_slot(input->output())});
  }

  void add(const Node& node) {
    if (node.is(ops::constant)) {
      const int slot = add_slot(node.output());
      const Tensor& value = *node.output().constant();
      program_.slots[slot].constant = {{value.type, value.shape}};
    } else if (!node.is(ops::input) && !node.is(ops::output)) {
      add_step(node);
    }
  }

  void finish() {
    for (const Node* output : graph_.outputs())
      add_port(output->attributes<OutputAttributes>(), read(output->input(0), true));
    assign_streams(program_, wishes_);
    assign_buffers(program_);
  }

 private:
  // A subprogram runs on the stream of its step.
  StreamWishes wishes_of(const Node& node, const Engine& engine) const {
    if (!is_root_) return {};
    StreamWishes wishes{node.stream_label, engine.is_independent(), engine.may_attach()};
    for (const Node* before : node.control_inputs()) {
      if (steps_[before->id()] != absent) wishes.after.push_back(steps_[before->id()]);
    }
    return wishes;
  }

  void add_port(const OutputAttributes& output, int slot) {
    if (is_root_ && output.summary != SummaryKind::none) {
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

  bool is_invariant(const Node& node) const {
    if (node.op().has_effects || !subgraphs_of(node).empty()) return false;
    for (int index = 0; index < node.output_count(); ++index) {
      const ElementType element = node.output(index).type().element;
      if (element == ElementType::string || element == ElementType::handle) return false;
    }
    return std::ranges::all_of(node.inputs(), [&](const Value* input) {
      if (input == nullptr || input->constant() != nullptr) return true;
      const int producer = steps_[input->producer().id()];
      return producer != absent && program_.steps[producer].is_invariant;
    });
  }

  void add_step(const Node& node) {
    check_run_time();
    const auto [engine, offer] = target_.choose(node);
    Step step{.op = &node.op(),
              .attributes = node.fields(),
              .tolerated_overlaps = offer.in_place_inputs,
              .in_place_input = node.in_place_input,
              .updated_variables = variables_updated_by(node),
              .takes_row_stride = offer.takes_row_stride,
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
    step.is_invariant = !step.is_late && is_invariant(node);
    with_context(step.description, [&] {
      if (offer.build) step.kernel = offer.build(packer_);
      if (offer.family != subgraph_family) return;
      // The graphs would keep weights alive that are needed only in packed form.
      step.attributes = {};
      for (const Subgraph& graph : subgraphs_of(node))
        step.programs.push_back(plan_subgraph(*graph, target_, program_.reuses_memory, packer_));
    });
    program_.has_effects = program_.has_effects || touches_state(node);
    steps_[node.id()] = static_cast<int>(program_.steps.size());
    wishes_.push_back(wishes_of(node, *engine));
    program_.steps.push_back(std::move(step));
  }

  Program& program_;
  const Graph& graph_;
  const Target& target_;
  Packer& packer_;
  bool is_root_;
  absl::flat_hash_map<const Value*, int> slots_;
  // By node id.
  std::vector<int> steps_;
  std::vector<StreamWishes> wishes_;
};

Program plan_subgraph(const Graph& graph, const Target& target, bool reuse_memory, Packer& packer) {
  Program program;
  program.reuses_memory = reuse_memory;
  StepBuilder builder(program, graph, target, packer, /*is_root=*/false);
  for (const Node* node : nodes_in_step_order(graph)) builder.add(*node);
  builder.finish();
  return program;
}

void mark_path_inputs(const Graph& graph, Program& program) {
  const auto holds_strings = [](const Node* input) {
    return input->output().type().element == ElementType::string;
  };
  if (std::ranges::none_of(graph.inputs(), holds_strings)) return;
  NamedPaths paths;
  add_named_paths(graph, paths);
  for (int index = 0; index < std::ssize(program.inputs); ++index) {
    if (paths.inputs.contains(program.inputs[index].name)) program.path_inputs.push_back(index);
  }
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
  SharingPacker packer;
  return plan(std::move(graph), target, reuse_memory, packer);
}

Program plan(Graph graph, const Target& target, bool reuse_memory, Packer& packer) {
  Program program;
  program.reuses_memory = reuse_memory;
  program.rights = graph.rights;
  StepBuilder builder(program, graph, target, packer, /*is_root=*/true);
  mark_path_inputs(graph, program);
  for (Node* node : nodes_in_step_order(graph)) {
    builder.add(*node);
    if (!node->is(ops::output)) release_constants(graph, *node);
  }
  builder.finish();
  return program;
}

}  // namespace graphmill
