#include "report/watch.h"

#include <algorithm>
#include <unordered_set>

#include "flow/frames.h"
#include "ir/kernel_context.h"
#include "ops/control/control_flow.h"
#include "ops/control/end_of_sequence.h"
#include "ops/data/ops.h"
#include "ops/state/variables.h"
#include "passes/common/splice.h"
#include "passes/pass.h"

namespace graphmill {
namespace {

using Role = WatchedValue::Role;
using Choose = absl::FunctionRef<Look(const WatchedValue&)>;

struct WatchAttributes {
  Look look;
  void visit(AttributeVisitor& /*visitor*/) {}
};

void run_watch(KernelContext& context) {
  const TensorView& value = context.input(0);
  std::copy_n(value.as<std::byte>(), value.bytes(), context.output().as<std::byte>());
  context.attributes<WatchAttributes>().look(context.output(), context.inputs.subspan(1));
}

// (x, operands...): x.
const Op watch_op = {.name = "Watch",
                     .max_inputs = any_number,
                     .default_attributes = defaults_of<WatchAttributes>,
                     .infer = [](TypeContext& context) { context.add_output(context.input(0)); },
                     .kernel = run_watch,
                     .has_effects = true,
                     .is_internal = true};

Role role_of(const Node& node) {
  if (node.is(ops::input) || node.is(ops::get_next)) return Role::feed;
  if (node.is(ops::constant)) return Role::constant;
  if (node.is(ops::read_variable)) return Role::variable;
  const bool reads_handle = std::ranges::any_of(node.inputs(), [](const Value* input) {
    return input != nullptr && input->type().element == ElementType::handle;
  });
  return reads_handle || is_frame_op(node) || !subgraphs_of(node).empty() ? Role::handed_on : Role::computed;
}

// An importer may spell one of the user's nodes out in several, of which only the last gives a named value.
// Unset where a part hands a value on, since what went into that is out of sight.
std::optional<std::vector<Value*>> operands_of(const Node& last) {
  std::vector<Value*> operands;
  std::unordered_set<const Value*> seen;
  std::vector<const Node*> parts = {&last};
  while (!parts.empty()) {
    const Node& part = *parts.back();
    parts.pop_back();
    if (role_of(part) == Role::handed_on) return std::nullopt;
    for (Value* input : part.inputs()) {
      if (input == nullptr || !seen.insert(input).second) continue;
      const Node& producer = input->producer();
      if (input->name.empty() && producer.sources == last.sources && role_of(producer) == Role::computed &&
          !producer.is(watch_op)) {
        parts.push_back(&producer);
      } else if (is_float(input->type().element) || input->type().element == ElementType::complex64) {
        operands.push_back(input);
      }
    }
  }
  return operands;
}

class GraphWatch {
 public:
  GraphWatch(Graph& graph, Choose choose, bool is_root) : graph_(graph), choose_(choose), is_root_(is_root) {}

  void add_watches() {
    Rewriter rewriter(graph_);
    passes::prune.run(rewriter);
    rewriter.finish_rewrite();
    for (Node* node : graph_.ordered_nodes()) {
      if (!subgraphs_of(*node).empty()) watch_subgraphs(*node, rewriter);
    }
    graph_.sweep();

    const std::vector<Node*> nodes = graph_.ordered_nodes();
    const std::vector<bool> is_free = free_nodes(nodes);
    for (Node* node : nodes) {
      if (node->is(ops::output)) {
        if (is_root_) watch_alias(*node);
      } else if (can_watch(*node) && (!is_free[node->id()] || node->is(ops::constant))) {
        for (int index = 0; index < node->output_count(); ++index) watch(node->output(index));
      }
    }
  }

 private:
  void watch_subgraphs(Node& node, Rewriter& rewriter) {
    std::vector<Subgraph> graphs;
    for (const Subgraph& original : subgraphs_of(node)) {
      Graph copy = editable_copy(*original);
      GraphWatch(copy, choose_, false).add_watches();
      graphs.push_back(as_subgraph(std::move(copy)));
    }
    replace_subgraphs(node, std::move(graphs), rewriter);
    rewriter.finish_rewrite();
  }

  // Among frames, what is computed from constants alone belongs to none, and an effect would tie it to one.
  std::vector<bool> free_nodes(const std::vector<Node*>& nodes) const {
    std::vector<bool> is_free(graph_.id_limit());
    if (std::ranges::none_of(nodes, [](const Node* node) { return is_frame_op(*node); })) return is_free;
    for (const Node* node : nodes) {
      is_free[node->id()] = !node->is(ops::input) && !node->op().has_effects && !is_frame_op(*node) &&
                            node->control_inputs().empty() &&
                            std::ranges::all_of(node->inputs(), [&](const Value* input) {
                              return input == nullptr || is_free[input->producer().id()];
                            });
    }
    return is_free;
  }

  // The ops of a frame must stay next to each other, and a parameter is a value that is watched elsewhere.
  bool can_watch(const Node& node) const {
    return node.is(ops::input) ? is_root_ : !is_frame_op(node) || node.is(ops::exit);
  }

  Value& add_watch(std::vector<Value*> inputs, Look look) {
    const Node& producer = inputs.front()->producer();
    Node& node = graph_.add(watch_op, std::move(inputs), WatchAttributes{std::move(look)});
    node.sources = producer.sources;
    node.stream_label = producer.stream_label;
    return node.output();
  }

  void watch(Value& value) {
    const Node& node = value.producer();
    WatchedValue watched{value.name, value.type().element, role_of(node)};
    if (watched.role == Role::variable) watched.name = node.attributes<VariableAttributes>().name;
    if (watched.name.empty() || value.uses().empty() || watched.element == ElementType::handle) return;
    // The check that there is a batch must see the read itself.
    if (value.uses().front().node->is(ops::end_of_sequence)) return;
    watched.node = node.sources.empty() ? watched.name : node.sources.front();
    watched.description = describe(node);
    const std::optional<std::vector<Value*>> operands = operands_of(node);
    if (!operands) watched.role = watched.role == Role::feed ? Role::feed : Role::handed_on;
    Look look = choose_(watched);
    if (!look) return;
    if (watched.role == Role::constant) {
      look(Tensor::copy_of(*value.constant()), {});
      return;
    }
    std::vector<Value*> inputs = operands.value_or(std::vector<Value*>());
    inputs.insert(inputs.begin(), &value);
    const std::vector<Use> uses = value.uses();
    Value& passed = add_watch(std::move(inputs), std::move(look));
    passed.name = value.name;
    for (const Use& use : uses) graph_.set_input(*use.node, use.index, &passed);
  }

  // An output may be another name for a value, as a signature's key is.
  void watch_alias(Node& output) {
    Value& value = output.input(0);
    const auto& attributes = output.attributes<OutputAttributes>();
    if (attributes.name == value.name || attributes.name == value.name + ":0") return;
    const std::vector<std::string>& sources = value.producer().sources;
    Look look = choose_({attributes.name, value.type().element, Role::handed_on,
                         sources.empty() ? attributes.name : sources.front(), describe(output)});
    if (look) graph_.set_input(output, 0, &add_watch({&value}, std::move(look)));
  }

  Graph& graph_;
  Choose choose_;
  bool is_root_;
};

}  // namespace

void watch_values(Graph& graph, Choose choose) {
  GraphWatch(graph, choose, true).add_watches();
}

}  // namespace graphmill
