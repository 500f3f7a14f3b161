#include "flow/interpreter.h"

#include <algorithm>

#include "base/run_budget.h"
#include "flow/frames.h"
#include "flow/interpreter_layout.h"
#include "ir/evaluate.h"
#include "ir/object_heap.h"

namespace graphmill {
namespace {

// Unset for a dead value.
using Token = std::optional<Tensor>;
// One for each output. Empty for a node that did not run.
using Tokens = std::vector<Token>;

bool is_true(const Tensor& predicate) {
  if (predicate.size() != 1)
    fail(ErrorKind::bad_model, "the predicate must be one bool, but has shape {}",
         to_string(predicate.shape));
  return *predicate.as<bool>();
}

// Trips run one after another, so one place for each node's tokens serves them all.
class TokenRun {
 public:
  TokenRun(const Interpreter::Layout& layout, Resources& resources, const Bindings& bindings)
      : layout_(layout), resources_(resources), bindings_(bindings), tokens_(layout.graph.id_limit()) {}

  std::vector<Tensor> run(std::span<const Tensor> arguments) {
    const Graph& graph = layout_.graph;
    GRAPHMILL_ASSERT(arguments.size() == graph.inputs().size());
    for (size_t index = 0; index < arguments.size(); ++index)
      tokens_[graph.inputs()[index]->id()] = {arguments[index]};
    run_frame(layout_.frames.front());
    std::vector<Tensor> results;
    for (const Node* output : graph.outputs()) {
      const Tensor* result = token_of(output->input(0));
      if (result == nullptr) {
        fail(ErrorKind::bad_input, "'{}' has no value, since {} is in a branch that was not taken",
             output->attributes<OutputAttributes>().name, describe(output->input(0).producer()));
      }
      results.push_back(*result);
    }
    return results;
  }

 private:
  // What the previous trip sent along each back edge.
  using Carried = std::map<std::string_view, Tensor>;

  const Tensor* token_of(const Value& value) const {
    const Tokens& tokens = tokens_[value.producer().id()];
    for (int index = 0; index < std::ssize(tokens); ++index) {
      if (&value.producer().output(index) == &value && tokens[index]) return &*tokens[index];
    }
    return nullptr;
  }

  void run_frame(const Interpreter::Layout::Frame& frame) {
    for (const Node* exit : frame.exits) tokens_[exit->id()].clear();
    Carried carried;
    LoopCollector collector(resources_.heap());
    do {
      if (collector.is_due()) collector.collect(values_in_use(frame, carried));
      stop_if_cancelled();
      for (const Interpreter::Layout::Item& item : frame.items) {
        if (item.node != nullptr) {
          run_node(*item.node, carried);
        } else {
          run_frame(layout_.frames[item.frame]);
        }
      }
      carried.clear();
      for (const Node* next : frame.next_iterations) {
        if (const Tensor* value = token_of(next->output()))
          carried[next->attributes<BackEdgeAttributes>().back_edge] = *value;
      }
    } while (!carried.empty());
  }

  // Between two trips. The frame's other tokens are made again before they are read.
  std::vector<const TensorView*> values_in_use(const Interpreter::Layout::Frame& frame,
                                               const Carried& carried) const {
    std::vector<const TensorView*> values;
    for (const auto& [back_edge, value] : carried) values.push_back(&value);
    for (const Node* exit : frame.exits) {
      if (const Tensor* value = token_of(exit->output())) values.push_back(value);
    }
    return values;
  }

  void run_node(const Node& node, const Carried& carried) {
    if (node.is(ops::input) || node.is(ops::output)) return;
    try {
      if (node.op().updated_variables != nullptr) {
        if (RunBudget* budget = RunBudget::current()) budget->allow_for_updates();
      }
      check_run_time();
      Tokens tokens = node.is(ops::merge) ? merge(node, carried) : fire(node, carried.empty());
      // An Exit keeps the value of the one trip in which it was live.
      if (!tokens.empty() || !node.is(ops::exit)) tokens_[node.id()] = std::move(tokens);
    } catch (...) {
      rethrow_in(describe(node));
    }
  }

  Tokens merge(const Node& node, const Carried& carried) const {
    const auto with_position = [](const Tensor& value, int position) {
      return Tokens{value, Tensor::from_integers(ElementType::int32, {}, {position})};
    };
    const auto back = carried.find(node.attributes<BackEdgeAttributes>().back_edge);
    if (back != carried.end()) return with_position(back->second, node.input_count());
    for (int index = 0; index < node.input_count(); ++index) {
      if (const Tensor* value = token_of(node.input(index))) return with_position(*value, index);
    }
    return {};
  }

  Tokens fire(const Node& node, bool is_first_trip) {
    if (std::ranges::any_of(node.control_inputs(),
                            [&](const Node* before) { return tokens_[before->id()].empty(); }))
      return {};
    std::vector<const TensorView*> inputs;
    for (const Value* input : node.inputs()) {
      inputs.push_back(input != nullptr ? token_of(*input) : nullptr);
      if (input != nullptr && inputs.back() == nullptr) return {};
    }
    if (node.is(ops::constant)) return {*node.output().constant()};
    if (node.is(ops::enter) && !is_first_trip && !node.attributes<EnterAttributes>().is_constant) return {};
    if (node.is(ops::route)) {
      Tokens sides(2);
      sides[is_true(*token_of(node.input(1))) ? 1 : 0] = *token_of(node.input(0));
      return sides;
    }
    if (is_frame_op(node)) return {*token_of(node.input(0))};
    const std::vector<Tensor> results =
        evaluate_step(node.op(), inputs, node.fields(), resources_, bindings_);
    return {results.begin(), results.end()};
  }

  const Interpreter::Layout& layout_;
  Resources& resources_;
  const Bindings& bindings_;
  // By node id.
  std::vector<Tokens> tokens_;
};

}  // namespace

Interpreter::Interpreter(const Graph& graph) : layout_(std::make_unique<Layout>(graph)) {}

Interpreter::~Interpreter() = default;

std::vector<Tensor> Interpreter::run(std::span<const Tensor> arguments, Resources& resources,
                                     const Bindings& bindings) const {
  return TokenRun(*layout_, resources, bindings).run(arguments);
}

}  // namespace graphmill
