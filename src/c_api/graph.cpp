#include "c_api/list.h"

using namespace graphmill;
using namespace graphmill::c_api;

namespace {

graphmill_status add_values(graphmill_graph* graph, graphmill_values* values,
                            absl::FunctionRef<GraphBuilder::ValueIds(GraphBuilder&)> add) {
  return guarded([&] {
    const GraphBuilder::ValueIds ids = add(required(graph, "graph").builder);
    if (values != nullptr) *values = {ids.empty() ? GraphBuilder::no_value : ids.front(), ids.size()};
  });
}

}  // namespace

graphmill_status graphmill_graph_create(const graphmill_options* options, graphmill_graph** graph) {
  return guarded([&] {
    graphmill_graph*& result = required(graph, "graph");
    result =
        std::make_unique<graphmill_graph>(GraphBuilder(settings_of(options).request.custom_ops)).release();
  });
}

graphmill_status graphmill_graph_input(graphmill_graph* graph, const graphmill_tensor* description,
                                       graphmill_value* value) {
  return guarded([&] {
    graphmill_value& result = required(value, "value");
    const graphmill_tensor& given = required(description, "description");
    result = required(graph, "graph").builder.input(name_in(given), type_in(given, Dim::symbol));
  });
}

graphmill_status graphmill_graph_constant(graphmill_graph* graph, const graphmill_tensor* tensor,
                                          graphmill_value* value) {
  return guarded([&] {
    graphmill_value& result = required(value, "value");
    result = required(graph, "graph").builder.constant(borrow(required(tensor, "tensor")));
  });
}

graphmill_status graphmill_graph_variable(graphmill_graph* graph, const graphmill_tensor* initial) {
  return guarded([&] {
    const graphmill_tensor& given = required(initial, "initial");
    required(graph, "graph").builder.variable(name_in(given), borrow(given));
  });
}

graphmill_status graphmill_graph_op(graphmill_graph* graph, const char* op, const graphmill_value* inputs,
                                    size_t input_count, const graphmill_tensor* attributes,
                                    size_t attribute_count, graphmill_values* outputs) {
  return add_values(graph, outputs, [&](GraphBuilder& builder) {
    return builder.op(required_text(op, "op"), required_items(inputs, input_count, "inputs"),
                      borrow_all(attributes, attribute_count, "attributes"));
  });
}

graphmill_status graphmill_graph_output(graphmill_graph* graph, const char* name, graphmill_value value) {
  return guarded([&] { required(graph, "graph").builder.output(required_text(name, "name"), value); });
}

graphmill_status graphmill_graph_control_edge(graphmill_graph* graph, graphmill_value before,
                                              graphmill_value after) {
  return guarded([&] { required(graph, "graph").builder.control_edge(before, after); });
}

graphmill_status graphmill_graph_stream(graphmill_graph* graph, const char* label) {
  return guarded([&] { required(graph, "graph").builder.set_stream_label(required_text(label, "label")); });
}

graphmill_status graphmill_graph_begin(graphmill_graph* graph, const char* op, const graphmill_value* inputs,
                                       size_t input_count, graphmill_values* parameters) {
  return add_values(graph, parameters, [&](GraphBuilder& builder) {
    return builder.begin(required_text(op, "op"), required_items(inputs, input_count, "inputs"));
  });
}

graphmill_status graphmill_graph_next(graphmill_graph* graph, const graphmill_value* results,
                                      size_t result_count, graphmill_values* parameters) {
  return add_values(graph, parameters, [&](GraphBuilder& builder) {
    return builder.next(required_items(results, result_count, "results"));
  });
}

graphmill_status graphmill_graph_end(graphmill_graph* graph, const graphmill_value* results,
                                     size_t result_count, graphmill_values* outputs) {
  return add_values(graph, outputs, [&](GraphBuilder& builder) {
    return builder.end(required_items(results, result_count, "results"));
  });
}

void graphmill_graph_free(graphmill_graph* graph) {
  delete graph;
}
