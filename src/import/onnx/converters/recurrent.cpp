// RNN, GRU and LSTM. Each direction is one product of all the inputs, and then a Recur.
#include "ops/nn/recurrent.h"

#include <absl/strings/match.h>

#include <algorithm>
#include <array>

#include "import/onnx/converters.h"
#include "ops/common/type_rules.h"
#include "ops/linalg/matmul.h"

namespace graphmill::onnx {
namespace {

struct NamedFunction {
  std::string_view name;
  // How many of alpha and beta it takes.
  int parameters;
  GateFunction defaults;
};

constexpr std::array<NamedFunction, 11> named_functions = {{
    {"Affine", 2, {GateKind::affine, 1, 0}},
    {"Elu", 1, {GateKind::elu, 1}},
    {"HardSigmoid", 2, {GateKind::hard_sigmoid, 0.2F, 0.5F}},
    {"LeakyRelu", 1, {GateKind::leaky_relu, 0.01F}},
    {"Relu", 0, {GateKind::relu}},
    {"ScaledTanh", 2, {GateKind::scaled_tanh, 1, 1}},
    {"Sigmoid", 0, {GateKind::sigmoid}},
    {"Softplus", 0, {GateKind::softplus}},
    {"Softsign", 0, {GateKind::softsign}},
    {"Tanh", 0, {GateKind::tanh}},
    {"ThresholdedRelu", 1, {GateKind::thresholded_relu, 1}},
}};

// The alphas and betas go in order to the functions that take them.
std::vector<GateFunction> read_functions(NodeContext& node) {
  const std::vector<double> alphas = node.reals("activation_alpha");
  const std::vector<double> betas = node.reals("activation_beta");
  auto alpha = alphas.begin();
  auto beta = betas.begin();
  std::vector<GateFunction> functions;
  for (const std::string& name : node.texts("activations")) {
    const auto* found = std::ranges::find_if(named_functions, [&](const NamedFunction& function) {
      return absl::EqualsIgnoreCase(std::string(function.name), name);
    });
    if (found == named_functions.end())
      fail(ErrorKind::unsupported, "the activation '{}' is not supported", name);
    GateFunction& function = functions.emplace_back(found->defaults);
    if (found->parameters > 0 && alpha != alphas.end()) function.alpha = static_cast<float>(*alpha++);
    if (found->parameters > 1 && beta != betas.end()) function.beta = static_cast<float>(*beta++);
  }
  return functions;
}

std::vector<RecurrentAttributes> read_directions(NodeContext& node, RecurrentCell cell) {
  enum class Order : std::uint8_t { forward, reverse, both };
  const auto direction = node.choice<Order>(
      "direction",
      {{"forward", Order::forward}, {"reverse", Order::reverse}, {"bidirectional", Order::both}});
  std::vector<RecurrentAttributes> directions(
      direction == Order::both ? 2 : 1,
      {.cell = cell,
       .clip = node.real("clip", std::numeric_limits<float>::infinity()),
       .couple_gates = cell == RecurrentCell::lstm && node.flag("input_forget")});
  directions.back().reverse = direction != Order::forward;

  const std::vector<GateFunction> functions = read_functions(node);
  if (functions.empty()) return directions;
  const bool is_simple = cell == RecurrentCell::simple;
  const size_t wanted = directions.size() * (is_simple ? 1 : gate_count(cell) - 1);
  // RNN's default names two functions, however many directions there are.
  if (functions.size() != wanted && !(is_simple && functions.size() == 2))
    fail(ErrorKind::bad_model, "needs {} activations, but has {}", wanted, functions.size());
  auto next = functions.begin();
  for (RecurrentAttributes& attributes : directions) {
    if (!is_simple) attributes.gate = *next++;
    attributes.candidate = *next++;
    if (cell == RecurrentCell::lstm) attributes.output = *next++;
  }
  return directions;
}

// One direction's part of the operands, in which time comes before the batch.
class Direction {
 public:
  Direction(NodeContext& node, int64_t index, int64_t count)
      : node_(node), index_(index), count_(count), is_batch_first_(node.flag("layout")) {}

  // Null stays null.
  Term part_of(Term x, int rank, std::string_view what, int64_t axis = 0) const {
    if (x == nullptr) return nullptr;
    require_rank(x->type(), rank, what);
    if (x->type().shape) require_equal(x->type().dim(axis), count_, "the number of directions");
    return widened(count_ == 1 ? x.squeeze({axis}) : x.at(index_, axis));
  }

  // The inputs of the Recur.
  std::vector<Value*> operands(RecurrentCell cell, Term input_weights, Term recurrent_weights) const {
    std::vector<Value*> inputs(recurrent_input::reset_bias + 1);
    Term x = widened(node_.input(0));
    require_rank(x->type(), 3, "X");
    if (is_batch_first_) x = x.transpose({1, 0, 2});
    Term projections = node_.add(ops::mat_mul, {x, part_of(input_weights, 3, "W")},
                                 MatMulAttributes{.transpose_right = true});
    if (Term biases = part_of(node_.optional_input(3), 2, "B")) {
      biases = biases.reshape({2, gate_count(cell), recurrent_weights.size(2)});
      const Term outer = biases.at(0);
      const Term inner = biases.at(1);
      Term sum = outer + inner;
      if (cell == RecurrentCell::gru_reset_after) {
        sum = concat({sum.slice_on(0, 0, 2), outer.slice_on(0, 2, 3)});
        inputs[recurrent_input::reset_bias] = inner.at(2);
      }
      projections = projections + sum.reshape({-1});
    }
    inputs[recurrent_input::projections] = projections;
    inputs[recurrent_input::weights] = part_of(recurrent_weights, 3, "R");
    inputs[recurrent_input::lengths] = node_.optional_input(4);
    inputs[recurrent_input::state] = part_of(node_.optional_input(5), 3, "initial_h", is_batch_first_);
    if (cell == RecurrentCell::lstm) {
      inputs[recurrent_input::memory] = part_of(node_.optional_input(6), 3, "initial_c", is_batch_first_);
      inputs[recurrent_input::peepholes] = part_of(node_.optional_input(7), 2, "P");
    }
    while (inputs.back() == nullptr) inputs.pop_back();
    return inputs;
  }

 private:
  Term widened(Term x) const {
    require_float(x->type(), "each operand");
    return x.element() == ElementType::float64 ? x : x.widened();
  }

  NodeContext& node_;
  int64_t index_;
  int64_t count_;
  bool is_batch_first_;
};

Term recurrent_layer(NodeContext& node, RecurrentCell cell, Term input_weights, Term recurrent_weights) {
  // In the first opsets, it only said that Y is wanted.
  node.ignore("output_sequence");
  const std::vector<RecurrentAttributes> directions = read_directions(node, cell);
  const bool is_batch_first = node.flag("layout");
  std::vector<Term> layers;
  for (const RecurrentAttributes& attributes : directions) {
    const Direction direction(node, std::ssize(layers), std::ssize(directions));
    const Term states =
        node.add(ops::recur, direction.operands(cell, input_weights, recurrent_weights), attributes);
    if (node.has("hidden_size"))
      require_equal(states->type().dim(2), node.integer("hidden_size"), "the hidden size");
    layers.push_back(states);
  }
  const auto stacked = [&](int output, int64_t axis) {
    std::vector<Term> parts;
    parts.reserve(layers.size());
    for (const Term layer : layers) parts.push_back(layer.output(output).unsqueeze({axis}));
    return (parts.size() == 1 ? parts[0] : concat(parts, axis)).cast(node.input(0).element());
  };
  for (int output = 1; output < layers[0]->producer().output_count(); ++output)
    node.set_output(output, stacked(output, is_batch_first ? 1 : 0));
  return is_batch_first ? stacked(0, 2).transpose({1, 0, 2, 3}) : stacked(0, 1);
}

template <RecurrentCell cell>
Term layer(NodeContext& node) {
  return recurrent_layer(node, cell, node.input(1), node.input(2));
}

Term gru(NodeContext& node) {
  return node.flag("linear_before_reset") ? layer<RecurrentCell::gru_reset_after>(node)
                                          : layer<RecurrentCell::gru>(node);
}

// From quantised weights [directions, depth, columns], with a scale and a zero point for each direction or
// column.
Term expanded_weights(NodeContext& node, int index, int scale_index) {
  const auto spread = [&](int parameter) {
    const Term values = node.input(parameter).cast(ElementType::float32);
    return values.reshape({node.input(index).size(0), -1, 1});
  };
  const Term integers = node.input(index).cast(ElementType::float32).transpose({0, 2, 1});
  return (integers - spread(scale_index + 1)) * spread(scale_index);
}

Term quantised_lstm(NodeContext& node) {
  const Term input_weights = expanded_weights(node, 1, 8);
  return recurrent_layer(node, RecurrentCell::lstm, input_weights, expanded_weights(node, 2, 10));
}

}  // namespace

ConverterTable recurrent_converters() {
  return {{"GRU", gru},
          {"LSTM", layer<RecurrentCell::lstm>},
          {"RNN", layer<RecurrentCell::simple>},
          {"com.microsoft.DynamicQuantizeLSTM", quantised_lstm}};
}

}  // namespace graphmill::onnx
