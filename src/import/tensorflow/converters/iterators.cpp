// tf.data's iterators, and the ops that consume a whole dataset.
#include "import/tensorflow/convert.h"
#include "import/tensorflow/converters/dataset_functions.h"
#include "ops/control_flow.h"
#include "ops/data/ops.h"
#include "ops/end_of_sequence.h"
#include "ops/unary.h"

namespace graphmill::tensorflow {
namespace {

Outputs named_iterator(NodeContext& node) {
  IteratorAttributes attributes{variable_name(*node.site().step.node)};
  if (node.has("dataset_factory")) {
    FunctionGraph factory(node, "dataset_factory");
    attributes.graphs = {factory.finish(factory.call({}))};
  }
  return {node.add(ops::iterator, {}, attributes)};
}

// The second output is for the op that deletes it.
Outputs anonymous_iterator(NodeContext& node) {
  Value* iterator = node.add(ops::iterator, {});
  return {iterator, iterator};
}

// What it would delete ends with the run.
Outputs deletion(NodeContext& /*node*/) {
  return {};
}

Outputs make_iterator(NodeContext& node) {
  node.add(ops::make_iterator, node.inputs());
  return {};
}

Outputs get_next(NodeContext& node) {
  Outputs outputs = node.add_all(ops::get_next, node.inputs(), ElementAttributes{declared_components(node)});
  node.add(ops::end_of_sequence, {outputs.back()});
  outputs.pop_back();
  return outputs;
}

// Reads from a new iterator over the node's first input. Gives the read's outputs.
Values read_first(NodeContext& node, Value* iterator, const Types& types) {
  Value* made = node.add(ops::make_iterator, {node.input(0), iterator});
  Values first = node.add_all(ops::get_next, {iterator}, ElementAttributes{types});
  node.site().builder.graph().add_control_edge(made->producer(), first.front()->producer());
  return first;
}

Outputs single_element(NodeContext& node) {
  const Types types = declared_components(node);
  Value* iterator = node.add(ops::iterator, {});
  Values first = read_first(node, iterator, types);
  const Values second = node.add_all(ops::get_next, {iterator}, ElementAttributes{types});
  node.site().builder.graph().add_control_edge(first.front()->producer(), second.front()->producer());
  Value* complaint = node.constant(Tensor::from_strings({}, {"the dataset must have exactly one element"}));
  node.add(ops::check, {node.add(ops::logical_not, {first.back()}), complaint});
  node.add(ops::check, {second.back(), complaint});
  first.pop_back();
  return first;
}

// A loop over (states..., components..., is_exhausted), so the function may change variables as any body may.
Outputs reduce(NodeContext& node) {
  const Values states = listed_inputs(node, 1, "Tstate");
  const Values captures = listed_inputs(node, 1 + std::ssize(states), "Targuments");
  FunctionGraph condition(node, "f");
  FunctionGraph body(node, "f");
  const Types types = body.element_types(states.size(), captures.size());
  Value* iterator = node.add(ops::iterator, {});
  const Values first = read_first(node, iterator, types);

  struct Parameters {
    Values of_function;
    Value* is_exhausted;
    Value* iterator;
  };
  const auto add_parameters = [&](FunctionGraph& graph) {
    Values own = graph.add_states(states);
    own = joined(own, graph.add_components(types));
    const Values others = graph.add_captures({first.back(), iterator});
    return Parameters{joined(own, graph.add_captures(captures)), others[0], others[1]};
  };
  Value* is_exhausted = add_parameters(condition).is_exhausted;
  Value* goes_on = &condition.graph().add(ops::logical_not, {is_exhausted}).output();
  const Parameters parameters = add_parameters(body);
  Values next = body.call(parameters.of_function);
  if (next.size() != states.size())
    fail(ErrorKind::bad_model, "the function gives {} results for {} states", next.size(), states.size());
  const Node& read = body.graph().add(ops::get_next, {parameters.iterator}, ElementAttributes{types});
  for (int index = 0; index < read.output_count(); ++index) next.push_back(&read.output(index));

  Outputs outputs = node.add_all(ops::while_loop, joined(joined(states, first), joined({iterator}, captures)),
                                 SubgraphAttributes{{condition.finish({goes_on}), body.finish(next)}});
  outputs.resize(states.size());
  return outputs;
}

}  // namespace

void add_iterator_converters(ConverterTable& table) {
  table["Iterator"] = table["IteratorV2"] = table["OneShotIterator"] = {named_iterator};
  table["AnonymousIterator"] = table["AnonymousIteratorV2"] =
      table["AnonymousIteratorV3"] = {anonymous_iterator, "handle deleter"};
  for (const char* name :
       {"DeleteIterator", "DeleteSeedGenerator", "DeleteRandomSeedGenerator", "DeleteMemoryCache"})
    table[name] = {deletion};
  table["MakeIterator"] = {make_iterator};
  table["IteratorGetNext"] = table["IteratorGetNextSync"] = {get_next};
  table["IteratorGetNextAsOptional"] = {direct<ops::get_next_optional>};
  table["IteratorToStringHandle"] = {direct<ops::iterator_name>};
  table["IteratorFromStringHandle"] = table["IteratorFromStringHandleV2"] = {direct<ops::named_iterator>};
  table["DatasetToSingleElement"] = {single_element};
  table["ReduceDataset"] = {reduce, "", VariableUse::reads_or_forwards};
}

}  // namespace graphmill::tensorflow
