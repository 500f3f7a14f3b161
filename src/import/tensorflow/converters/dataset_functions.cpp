#include "import/tensorflow/converters/dataset_functions.h"

#include "ops/data/ops.h"
#include "ops/shape/shape.h"

namespace graphmill::tensorflow {
namespace {

// Empty where the dataset comes from elsewhere, as a function's argument does.
Types components_of(const Value* dataset) {
  const Node* node = &dataset->producer();
  while (node->is(ops::identity)) node = &node->input(0).producer();
  return node->fields().type() == typeid(DatasetAttributes) ? node->attributes<DatasetAttributes>().types
                                                            : Types();
}

}  // namespace

Types declared_components(const NodeContext& node) {
  const Shape& elements = node.list(node.has("output_types") ? "output_types" : "Toutput_types").integers;
  const auto& shapes = node.list("output_shapes").shapes;
  Types types(elements.size());
  for (size_t index = 0; index < types.size(); ++index) {
    types[index] = {element_type_of(elements[index]), index < shapes.size() ? shapes[index] : std::nullopt};
    // Datasets and lists declare a rank. Without one, this is a packed sparse tensor.
    if (types[index].element == ElementType::handle && index < shapes.size() && !shapes[index])
      types[index].element = ElementType::string;
  }
  return types;
}

FunctionGraph::FunctionGraph(const NodeContext& node, std::string_view attribute)
    : node_(node), builder_(*graph_, node.site().builder.library()) {
  const std::vector<std::string>& functions = node.list(attribute).functions;
  if (functions.size() != 1) fail(ErrorKind::bad_model, "the attribute '{}' names no function", attribute);
  function_ = functions.front();
}

Types FunctionGraph::element_types(size_t states, size_t captures) const {
  const std::vector<Parameter>& parameters = builder_.library().file().functions.at(function_).parameters;
  const Types declared = components_of(node_.input(0));
  Types types;
  for (size_t index = 0; states + index + captures < parameters.size(); ++index) {
    types.push_back(index < declared.size()
                        ? declared[index]
                        : TensorType{element_type_of(parameters[states + index].data_type)});
  }
  return types;
}

Value* FunctionGraph::add_parameter(TensorType type) {
  return builder_.add_input(fmt::format("{}/argument_{}", node_.name(), graph_->inputs().size()),
                            std::move(type));
}

Values FunctionGraph::add_states(const Values& initial) {
  Values parameters;
  for (const Value* state : initial) parameters.push_back(add_parameter({state->type().element}));
  return parameters;
}

Values FunctionGraph::add_components(const Types& types) {
  Values parameters;
  for (const TensorType& type : types) parameters.push_back(add_parameter(type));
  return parameters;
}

// The function may outlive the run, and so its symbols.
Values FunctionGraph::add_captures(const Values& captures) {
  Values parameters;
  for (const Value* capture : captures) {
    TensorType type{capture->type().element, capture->type().shape};
    for (int axis = 0; type.shape && axis < type.rank(); ++axis) {
      if (!type.dim(axis).is_constant()) (*type.shape)[axis] = Dim::unknown();
    }
    parameters.push_back(add_parameter(std::move(type)));
    builder_.set_token(parameters.back(), node_.site().builder.token(capture));
  }
  return parameters;
}

Values FunctionGraph::call(Values arguments) {
  const Call call{fmt::format("{}/{}/", node_.name(), function_), std::move(arguments)};
  Values results = builder_.add_function(function_, call).results;
  for (const Value* result : results) {
    if (builder_.token(result) != nullptr) fail(ErrorKind::unsupported, "an element cannot hold a variable");
  }
  return results;
}

Subgraph FunctionGraph::finish(const Values& results) const {
  for (size_t index = 0; index < results.size(); ++index)
    graph_->add_output(fmt::format("result_{}", index), *results[index]);
  return graph_;
}

Subgraph element_function(const NodeContext& node, std::string_view attribute, const Values& states,
                          const Values& captures) {
  FunctionGraph function(node, attribute);
  Values parameters = function.add_states(states);
  parameters =
      joined(parameters, function.add_components(function.element_types(states.size(), captures.size())));
  parameters = joined(parameters, function.add_captures(captures));
  return function.finish(function.call(parameters));
}

Values listed_inputs(const NodeContext& node, int first, std::string_view attribute) {
  return node.inputs(first, std::ssize(node.list(attribute).integers));
}

Values joined(Values first, const Values& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace graphmill::tensorflow
