#include "import/onnx/subgraphs.h"

#include <algorithm>

#include "import/onnx/containers.h"
#include "ops/common/size_rules.h"
#include "ops/control/control_flow.h"
#include "ops/control/refusal.h"
#include "ops/elementwise/binary.h"
#include "ops/sequence/sequence.h"

namespace graphmill::onnx {
namespace {

// Each guess at a loop's types converts the loops in it again, so deeper ones start with the ranks alone.
constexpr int deepest_guessing_loop = 3;

// All that is known of a value where it crosses into or out of a subgraph.
struct Crossing {
  TensorType type;
  Notes notes;
};

Crossing crossing_of(const Scope& scope, const Value* value) {
  return {{value->type().element, value->type().shape}, scope.notes(value)};
}

// Set where the value is the same in every run.
std::optional<Tensor> known_tensor(const Value* value) {
  if (value->constant() != nullptr) return *value->constant();
  const std::optional<Shape> contents = value->type().constant_contents();
  if (!contents) return std::nullopt;
  return Tensor::from_integers(value->type().element, *value->type().constant_shape(),
                               {contents->begin(), contents->end()});
}

std::optional<bool> known_truth(const Value* condition) {
  const std::optional<Tensor> tensor = known_tensor(condition);
  if (!tensor || tensor->type != ElementType::boolean || tensor->size() != 1) return std::nullopt;
  return *tensor->as<bool>();
}

// The arguments that bring captured values into a subgraph. Constants need none.
Values arguments_for(Scope& scope, Values& captured) {
  Values arguments;
  for (Value*& value : captured) {
    value = materialise(scope, value);
    if (!known_tensor(value)) arguments.push_back(value);
  }
  return arguments;
}

class SubgraphBuilder {
 public:
  explicit SubgraphBuilder(const Scope& outer) : scope(outer.nested(*graph)), outer_(outer) {}

  Value* add_parameter(const Crossing& crossing) {
    Value* value = &graph->add_input(fmt::format("parameter{}", graph->inputs().size()), crossing.type);
    value->producer().sources = {scope.source};
    scope.notes(value) = crossing.notes;
    return value;
  }

  Values capture(const Values& captured) {
    Values inner;
    for (const Value* value : captured) {
      const std::optional<Tensor> tensor = known_tensor(value);
      if (!tensor) {
        inner.push_back(add_parameter(crossing_of(outer_, value)));
        continue;
      }
      inner.push_back(&graph->add_constant(*tensor));
      inner.back()->name = value->name;
      inner.back()->producer().sources = value->producer().sources;
      scope.notes(inner.back()) = outer_.notes(value);
    }
    return inner;
  }

  void add_result(Value* value) {
    value = materialise(scope, value);
    graph->add_output(fmt::format("result{}", results.size()), *value).sources = {scope.source};
    results.push_back(crossing_of(scope, value));
  }

  std::shared_ptr<Graph> graph = std::make_shared<Graph>();
  Scope scope;
  std::vector<Crossing> results;

 private:
  const Scope& outer_;
};

struct BuiltBranch {
  std::shared_ptr<Graph> graph;
  std::vector<Crossing> results;
  std::optional<Error> error;
};

BuiltBranch build_branch(const Scope& scope, const Values& captured, const Branch& branch) {
  SubgraphBuilder subgraph(scope);
  try {
    for (Value* result : branch(subgraph.scope, subgraph.capture(captured))) subgraph.add_result(result);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::internal || error.kind() == ErrorKind::limit ||
        error.kind() == ErrorKind::io)
      throw;
    return {.error = error};
  }
  return {subgraph.graph, subgraph.results};
}

// It claims the other branch's types, so that they are those of the If.
BuiltBranch refusing_branch(const Scope& scope, const Values& captured, const Error& error,
                            const BuiltBranch& other) {
  return build_branch(scope, captured, [&](Scope& inner, const Values&) {
    Values results;
    for (const Crossing& result : other.results) {
      results.push_back(
          inner.add(ops::refuse, {}, RefusalAttributes{.type = result.type, .message = error.what()}));
      inner.notes(results.back()) = result.notes;
    }
    return results;
  });
}

int64_t precision(const TensorType& type) {
  return type.shape ? 1 + std::ranges::count_if(*type.shape, &Dim::is_known) : 0;
}

// Makes the guess hold for `next` too, and says whether it had to change.
bool widen(Crossing& guess, const Crossing& next) {
  Crossing wider{.notes = common_notes(guess.notes, next.notes)};
  if (guess.type.element != next.type.element) {
    fail(ErrorKind::bad_model, "a loop variable starts as {}, but the body makes it {}",
         name_of(guess.type.element), name_of(next.type.element));
  }
  wider.type = common_type(guess.type, next.type);
  const bool has_changed = precision(wider.type) != precision(guess.type) ||
                           wider.notes.is_empty != guess.notes.is_empty ||
                           precision(wider.notes.held) != precision(guess.notes.held);
  guess = std::move(wider);
  return has_changed;
}

// The While's variables are the trip's number, the condition, the loop's own, and the collecting sequences.
// Its captures are the loop's, then the most trips.
class LoopBuilder {
 public:
  LoopBuilder(Scope& scope, Loop loop) : scope_(scope), loop_(std::move(loop)) {}

  LoopResults build() {
    Value* max_trips = loop_.max_trips != nullptr ? scope_.term(loop_.max_trips).only_element()
                                                  : scope_.scalar(std::numeric_limits<int64_t>::max());
    Value* condition = loop_.condition != nullptr ? scope_.term(loop_.condition).only_element()
                                                  : scope_.scalar(1).cast(ElementType::boolean);
    Values inputs = {scope_.scalar(0), condition};
    for (Value* variable : loop_.variables) {
      inputs.push_back(materialise(scope_, variable));
      Crossing& guess = guesses_.emplace_back(crossing_of(scope_, inputs.back()));
      if (scope_.depth() >= deepest_guessing_loop) guess.type.shape = unknown_sizes_like(guess.type);
    }
    const Values arguments = arguments_for(scope_, loop_.captured);
    std::shared_ptr<Graph> body;
    while (!body) body = try_body();
    for (const TensorType& type : collected_) {
      inputs.push_back(materialise(scope_, empty_container(scope_, type.element, true, false)));
    }
    inputs.insert(inputs.end(), arguments.begin(), arguments.end());
    inputs.push_back(max_trips);
    const Node& node =
        scope_.add(ops::while_loop, inputs, SubgraphAttributes{{condition_for(*body), body}})->producer();

    LoopResults results;
    int output = 2;
    for (const Crossing& guess : guesses_)
      results.variables.push_back(with_notes(scope_, &node.output(output++), guess.notes));
    for (const TensorType& type : collected_)
      results.collected.push_back(with_notes(scope_, &node.output(output++), sequence_notes(type)));
    if (keeps_condition_ && (loop_.condition == nullptr || known_truth(condition) == true) &&
        loop_.max_trips != nullptr) {
      results.trips = scope_.add(ops::max, {max_trips, scope_.scalar(0)});
    }
    return results;
  }

 private:
  // Null if the guesses did not hold.
  std::shared_ptr<Graph> try_body() {
    SubgraphBuilder body(scope_);
    const Crossing count{{ElementType::int64, Dims{}}};
    Trip trip{body.add_parameter(count)};
    Value* held_condition = body.add_parameter({{ElementType::boolean, Dims{}}});
    // A trip runs only while the condition holds.
    trip.condition = body.scope.scalar(1, ElementType::boolean);
    for (const Crossing& guess : guesses_) trip.variables.push_back(body.add_parameter(guess));
    Values collectors(loop_.collected_count);
    for (Value*& collector : collectors) collector = body.add_parameter({{ElementType::handle, Dims{}}});
    trip.captured = body.capture(loop_.captured);
    body.add_parameter(count);

    const TripResults next = loop_.body(body.scope, trip);
    GRAPHMILL_ASSERT(next.values.size() == guesses_.size() + collectors.size());
    keeps_condition_ = next.condition == nullptr || known_truth(next.condition) == true;
    body.add_result(body.scope.term(trip.number) + 1);
    body.add_result(keeps_condition_ ? held_condition : body.scope.term(next.condition).only_element());
    bool holds = true;
    auto value = next.values.begin();
    for (Crossing& guess : guesses_) {
      Value* result = *value++;
      if (guess.notes.is_optional && !body.scope.notes(result).is_optional)
        result = make_optional(body.scope, result);
      body.add_result(result);
      holds &= !widen(guess, body.results.back());
    }
    collected_.clear();
    for (Value* collector : collectors) {
      Value* tensor = *value++;
      if (body.scope.notes(tensor).is_container())
        fail(ErrorKind::bad_model, "only tensors can be collected from the trips");
      collected_.push_back(tensor->type());
      body.add_result(body.scope.add(ops::sequence_push, {collector, tensor}));
    }
    return holds ? body.graph : nullptr;
  }

  std::shared_ptr<Graph> condition_for(const Graph& body) const {
    SubgraphBuilder condition(scope_);
    Values parameters;
    for (const Node* input : body.inputs())
      parameters.push_back(condition.add_parameter({input->output().type()}));
    Value* has_trips_left = condition.scope.add(ops::less, {parameters.front(), parameters.back()});
    condition.add_result(condition.scope.add(ops::logical_and, {parameters[1], has_trips_left}));
    return condition.graph;
  }

  Scope& scope_;
  Loop loop_;
  std::vector<Crossing> guesses_;
  std::vector<TensorType> collected_;
  bool keeps_condition_ = false;
};

}  // namespace

Values add_if(Scope& scope, Value* condition, const Values& captured, const Branch& if_true,
              const Branch& if_false) {
  if (const std::optional<bool> truth = known_truth(condition))
    return (*truth ? if_true : if_false)(scope, captured);
  Values handles = captured;
  Values inputs = arguments_for(scope, handles);
  inputs.insert(inputs.begin(), condition);
  BuiltBranch first = build_branch(scope, handles, if_true);
  BuiltBranch second = build_branch(scope, handles, if_false);
  if (first.error && second.error) throw Error(*first.error);
  if (first.error) first = refusing_branch(scope, handles, *first.error, second);
  if (second.error) second = refusing_branch(scope, handles, *second.error, first);
  const Node& node =
      scope.add(ops::if_else, inputs, SubgraphAttributes{{first.graph, second.graph}})->producer();
  Values results(node.output_count());
  for (int index = 0; index < node.output_count(); ++index) {
    results[index] = with_notes(scope, &node.output(index),
                                common_notes(first.results[index].notes, second.results[index].notes));
  }
  return results;
}

LoopResults add_loop(Scope& scope, Loop loop) {
  return LoopBuilder(scope, std::move(loop)).build();
}

}  // namespace graphmill::onnx
