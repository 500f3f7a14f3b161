// Building a graph in code. Include <graphmill/graphmill.h>.
#pragma once

#include <graphmill/model.h>

namespace graphmill {
inline namespace v1 {

// Belongs to the graph that gave it.
enum class Value : graphmill_value { none = -1 };  // NOLINT(performance-enum-size): the others have no names.
using Values = std::vector<Value>;

// The accesses to one variable happen in the order of the calls.
class Graph {
 public:
  // Of the options, the custom ops count.
  explicit Graph(const Options& options = {}) {
    graphmill_graph* handle = nullptr;
    detail::check(graphmill_graph_create(detail::handle_for(options).get(), &handle));
    handle_.reset(handle);
  }

  Value input(const Description& description) {
    graphmill_value value = 0;
    detail::with_view_of(description, [&](const graphmill_tensor& view) {
      detail::check(graphmill_graph_input(handle_.get(), &view, &value));
    });
    return Value{value};
  }
  Value constant(const Tensor& tensor) {
    graphmill_value value = 0;
    const graphmill_tensor view = detail::view_of("", tensor);
    detail::check(graphmill_graph_constant(handle_.get(), &view, &value));
    return Value{value};
  }
  void output(const std::string& name, Value value) {
    detail::check(graphmill_graph_output(handle_.get(), name.c_str(), number(value)));
  }

  // One of the ops in docs/ops.md, or a custom op. `op` gives the first output.
  Values op_outputs(const std::string& name, const Values& inputs, const Tensors& attributes = {}) {
    const std::vector<graphmill_tensor> views = detail::views_of(attributes);
    graphmill_values outputs{};
    detail::check(graphmill_graph_op(handle_.get(), name.c_str(), numbers(inputs).data(), inputs.size(),
                                     views.data(), views.size(), &outputs));
    return expand(outputs);
  }
  Value op(const std::string& name, const Values& inputs, const Tensors& attributes = {}) {
    return op_outputs(name, inputs, attributes).front();
  }

  void variable(const std::string& name, const Tensor& initial) {
    const graphmill_tensor view = detail::view_of(name.c_str(), initial);
    detail::check(graphmill_graph_variable(handle_.get(), &view));
  }
  Value read(const std::string& variable) { return op("ReadVariable", {}, {{"name", variable}}); }
  // This and `summary` give a value for control edges.
  Value assign(const std::string& variable, Value value) {
    return op("AssignVariable", {value}, {{"name", variable}});
  }
  // `kind` is "scalar", "histogram", "image" or "text".
  Value summary(const std::string& name, Value value, const std::string& kind = "scalar") {
    return op("Summary", {value}, {{"name", name}, {"kind", kind}});
  }

  // The node of `after` waits for that of `before`, which is older.
  void control_edge(Value before, Value after) {
    detail::check(graphmill_graph_control_edge(handle_.get(), number(before), number(after)));
  }
  // For the nodes added from now on; "" for none.
  void stream(const std::string& label) {
    detail::check(graphmill_graph_stream(handle_.get(), label.c_str()));
  }

  // Each function is called once, to build its subgraph, and may use the values around it.
  Values if_else(Value condition, const std::function<Values()>& then,
                 const std::function<Values()>& otherwise) {
    begin("If", {condition});
    close(graphmill_graph_next, then());
    return close(graphmill_graph_end, otherwise());
  }
  Values while_loop(const Values& initial, const std::function<Value(const Values&)>& condition,
                    const std::function<Values(const Values&)>& body) {
    const Value goes_on = condition(begin("While", initial));
    return close(graphmill_graph_end, body(close(graphmill_graph_next, {goes_on})));
  }

  // Of the options, `threads`, `reference`, `disable` and `seed` count.
  Model compile(const Options& options = {}) const {
    graphmill_model* model = nullptr;
    detail::check(graphmill_graph_compile(handle_.get(), detail::handle_for(options).get(), &model));
    return Model(model);
  }

 private:
  friend class Session;

  static graphmill_value number(Value value) { return static_cast<graphmill_value>(value); }
  static std::vector<graphmill_value> numbers(const Values& values) {
    std::vector<graphmill_value> all(values.size());
    for (size_t index = 0; index < all.size(); ++index) all[index] = number(values[index]);
    return all;
  }
  static Values expand(graphmill_values range) {
    Values values(range.count);
    for (Value& value : values) value = Value{range.first++};
    return values;
  }

  Values begin(const char* op, const Values& inputs) {
    graphmill_values parameters{};
    detail::check(
        graphmill_graph_begin(handle_.get(), op, numbers(inputs).data(), inputs.size(), &parameters));
    return expand(parameters);
  }
  Values close(decltype(&graphmill_graph_next) function, const Values& results) {
    graphmill_values values{};
    detail::check(function(handle_.get(), numbers(results).data(), results.size(), &values));
    return expand(values);
  }

  std::unique_ptr<graphmill_graph, void (*)(graphmill_graph*)> handle_{nullptr, graphmill_graph_free};
};

}  // namespace v1
}  // namespace graphmill
