// The ops that own subgraphs: If, Loop, Scan and SequenceMap.
#include <algorithm>

#include "import/onnx/containers.h"
#include "import/onnx/convert.h"
#include "import/onnx/converters.h"
#include "import/onnx/subgraphs.h"
#include "ops/elementwise/binary.h"
#include "ops/indexing/indexing.h"
#include "ops/shape/movement.h"
#include "ops/state/variables.h"

namespace graphmill::onnx {
namespace {

// A node's subgraphs, and what they read from outside.
class Callee {
 public:
  explicit Callee(NodeContext& node) : names_(names_captured_by(node.file_node())) {
    for (const std::string& name : names_) outer_.push_back(node.scope().find(name));
  }

  // The converter's own values come first.
  Values captures(Values own) const {
    own.insert(own.end(), outer_.begin(), outer_.end());
    return own;
  }

  Values call(const Scope& scope, const FileGraph& graph, const Values& arguments,
              const Values& captured) const {
    return inline_graph(scope, graph, arguments, names_, std::span(captured).last(names_.size()));
  }

 private:
  std::vector<std::string> names_;
  Values outer_;
};

Term give(NodeContext& node, const Values& results) {
  if (std::ssize(results) < node.output_count()) {
    fail(ErrorKind::bad_model, "has {} outputs, but its graph gives {}", node.output_count(), results.size());
  }
  for (int index = 0; index < node.output_count(); ++index) node.set_output(index, results[index]);
  return node.term(results.front());
}

Values inputs_from(NodeContext& node, int first) {
  Values values;
  for (int index = first; index < node.input_count(); ++index) values.push_back(node.input(index));
  return values;
}

// How many of the body's outputs follow those for the variables.
size_t count_collected(const FileGraph& body, size_t others) {
  if (body.outputs.size() < others) {
    fail(ErrorKind::bad_model, "its body has {} outputs, but needs at least {}", body.outputs.size(), others);
  }
  return body.outputs.size() - others;
}

// The first of the scalars, which the run checks against the others.
Value* common_length(Scope& scope, const Values& lengths) {
  Value* first = lengths.front();
  for (Value* other : std::span(lengths).subspan(1)) {
    if (first->type().contents && first->type().contents == other->type().contents) continue;
    Value* message = scope.string("the inputs differ in length:");
    scope.add(ops::check, {scope.add(ops::equal, {first, other}), message, first, other});
  }
  return first;
}

Term convert_if(NodeContext& node) {
  const Callee callee(node);
  const auto branch = [&](std::string_view name) -> Branch {
    return [&callee, &graph = node.graph(name)](Scope& scope, const Values& captured) {
      return callee.call(scope, graph, {}, captured);
    };
  };
  return give(node, add_if(node.scope(), node.input(0), callee.captures({}), branch("then_branch"),
                           branch("else_branch")));
}

Term loop(NodeContext& node) {
  const Callee callee(node);
  const FileGraph& body = node.graph("body");
  Loop loop{node.optional_input(0), node.optional_input(1), inputs_from(node, 2), callee.captures({})};
  loop.collected_count = count_collected(body, 1 + loop.variables.size());
  loop.body = [&](Scope& scope, const Trip& trip) {
    Values arguments = {trip.number, trip.condition};
    // Some exporters declare these two as vectors.
    for (size_t index = 0; index < std::min(arguments.size(), body.inputs.size()); ++index) {
      const std::optional<Dims>& shape = body.inputs[index].shape;
      if (shape && shape->size() == 1) arguments[index] = scope.term(arguments[index]).unsqueeze({0});
    }
    arguments.insert(arguments.end(), trip.variables.begin(), trip.variables.end());
    const Values results = callee.call(scope, body, arguments, trip.captured);
    // The body's condition counts even without a condition input, as in ONNX Runtime.
    return TripResults{results.front(), {results.begin() + 1, results.end()}};
  };
  LoopResults results = add_loop(node.scope(), loop);
  for (Value* sequence : results.collected)
    results.variables.push_back(join(node.scope(), sequence, 0, true, results.trips));
  return give(node, results.variables);
}

struct Scan {
  const Callee& callee;
  const FileGraph& body;
  size_t state_count;
  // One entry for each scanned input or output.
  Shape input_axes;
  Shape reverses_input;
  Shape output_axes;
  Shape reverses_output;

  Value* length_of(Scope& scope, const Values& inputs) const {
    Values lengths;
    for (size_t index = 0; index < input_axes.size(); ++index)
      lengths.push_back(scope.term(inputs[state_count + index]).length(input_axes[index]));
    return common_length(scope, lengths);
  }

  // `inputs` has the states, the scanned tensors and the callee's captures. The length is not negative.
  Values run(Scope& outer, const Values& inputs, Value* length) const {
    const auto scanned = inputs.begin() + static_cast<int>(state_count);
    Loop loop{length, nullptr, {inputs.begin(), scanned}, {scanned, inputs.end()}, output_axes.size()};
    loop.captured.insert(loop.captured.begin(), outer.term(length) - 1);
    loop.body = [&](Scope& scope, const Trip& trip) {
      Values arguments = trip.variables;
      for (size_t index = 0; index < input_axes.size(); ++index) {
        Value* step = reverses_input[index] != 0 ? scope.add(ops::sub, {trip.captured.front(), trip.number})
                                                 : trip.number;
        arguments.push_back(
            scope.add(ops::gather, {trip.captured[1 + index], step}, AxisAttributes{input_axes[index]}));
      }
      return TripResults{.values = callee.call(scope, body, arguments, trip.captured)};
    };
    LoopResults results = add_loop(outer, loop);
    for (size_t index = 0; index < output_axes.size(); ++index) {
      Term stacked = join(outer, results.collected[index], output_axes[index], true, length);
      if (reverses_output[index] != 0)
        stacked = stacked.slice_on(output_axes[index], -1, std::numeric_limits<int64_t>::min(), -1);
      results.variables.push_back(stacked);
    }
    return results.variables;
  }
};

// In opset 8 all tensors have a batch axis, whose members are scanned one by one, each to a length of its
// own.
Values scan_batch(NodeContext& node, const Scan& scan, const Values& inputs) {
  Scope& outer = node.scope();
  Values batch_sizes;
  for (Value* input : inputs) batch_sizes.push_back(outer.term(input).length(0));
  Value* lengths = node.optional_input(0);
  Values own = inputs;
  if (lengths != nullptr) own.push_back(lengths);
  Loop loop{.max_trips = common_length(outer, batch_sizes),
            .captured = scan.callee.captures(own),
            .collected_count = scan.body.outputs.size()};
  loop.body = [&](Scope& scope, const Trip& trip) {
    Values member = trip.captured;
    for (size_t index = 0; index < own.size(); ++index)
      member[index] = scope.add(ops::gather, {member[index], trip.number});
    Value* longest = scan.length_of(scope, member);
    if (lengths == nullptr) return TripResults{.values = scan.run(scope, member, longest)};
    Value* length = member[inputs.size()];
    Values results = scan.run(scope, member, length);
    Value* missing = scope.vector({0, 1}) * (scope.term(longest) - scope.term(length));
    for (Value*& output : std::span(results).subspan(scan.state_count))
      output = scope.add(ops::pad, {output, missing, nullptr, scope.vector({0})});
    return TripResults{.values = results};
  };
  Values results = add_loop(outer, loop).collected;
  for (Value*& result : results) result = join(outer, result, 0, true, loop.max_trips);
  return results;
}

Term scan(NodeContext& node) {
  const bool has_batch = node.opset() < 9;
  const Values inputs = inputs_from(node, has_batch ? 1 : 0);
  const int64_t scanned = node.integer("num_scan_inputs");
  if (scanned < 1 || scanned > std::ssize(inputs)) {
    fail(ErrorKind::bad_model, "cannot scan {} of {} inputs", scanned, inputs.size());
  }
  const auto one_each = [&](std::string_view name, size_t count) {
    Shape values = node.has(name) && has_batch == (name == "directions") ? node.integers(name) : Shape(count);
    if (values.size() != count)
      fail(ErrorKind::bad_model, "'{}' must have {} entries, but has {}", name, count, values.size());
    return values;
  };
  const Callee callee(node);
  const FileGraph& body = node.graph("body");
  const size_t states = inputs.size() - scanned;
  const size_t collected = count_collected(body, states);
  const Scan scan{callee,
                  body,
                  states,
                  one_each("scan_input_axes", scanned),
                  one_each(has_batch ? "directions" : "scan_input_directions", scanned),
                  one_each("scan_output_axes", collected),
                  one_each("scan_output_directions", collected)};
  if (has_batch) return give(node, scan_batch(node, scan, inputs));
  return give(node, scan.run(node.scope(), callee.captures(inputs), scan.length_of(node.scope(), inputs)));
}

Term sequence_map(NodeContext& node) {
  const Callee callee(node);
  const FileGraph& body = node.graph("body");
  Scope& outer = node.scope();
  Values inputs = node.inputs();
  Values lengths;
  for (Value*& input : inputs) {
    input = unwrap(outer, input);
    if (outer.notes(input).is_sequence) lengths.push_back(length_of(outer, input));
  }
  if (!outer.notes(inputs.front()).is_sequence) fail(ErrorKind::bad_model, "input 0 must be a sequence");
  Loop loop{.max_trips = common_length(outer, lengths),
            .captured = callee.captures(inputs),
            .collected_count = body.outputs.size()};
  loop.body = [&](Scope& scope, const Trip& trip) {
    Values arguments(trip.captured.begin(), trip.captured.begin() + std::ssize(inputs));
    for (Value*& argument : arguments) {
      if (scope.notes(argument).is_sequence) argument = read_at(scope, argument, trip.number);
    }
    return TripResults{.values = callee.call(scope, body, arguments, trip.captured)};
  };
  return give(node, add_loop(outer, loop).collected);
}

}  // namespace

ConverterTable control_flow_converters() {
  return {{"If", convert_if}, {"Loop", loop}, {"Scan", scan}, {"SequenceMap", sequence_map}};
}

}  // namespace graphmill::onnx
