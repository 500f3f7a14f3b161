// The LSTM and GRU block ops, spelt out so that their products run on any engine.
#include "import/tensorflow/term.h"
#include "ops/control_flow.h"
#include "ops/indexing.h"
#include "ops/matrix.h"
#include "ops/sequence.h"
#include "ops/shape.h"

namespace graphmill::tensorflow {
namespace {

Term sigmoid(const Term& x) {
  return x.activate({ActivationKind::sigmoid});
}

Term tanh(const Term& x) {
  return x.activate({ActivationKind::tanh});
}

// [x, state] * weights + bias.
Term project(const Term& x, Value* state, Value* weights, const Term& bias) {
  return x.concat({state}, 1).apply(ops::mat_mul, {weights}) + bias;
}

Outputs gru_cell(NodeContext& node) {
  const Term x = Term::input(node, 0);
  const Term state = Term::input(node, 1);
  const std::vector<Term> gates = sigmoid(project(x, state, node.input(2), Term::input(node, 4))).split(2, 1);
  const Term& reset = gates[0];
  const Term& update = gates[1];
  const Term candidate = tanh(project(x, state * reset, node.input(3), Term::input(node, 5)));
  return {reset, update, candidate, (update * (state - candidate)) + candidate};
}

// One step from the sums of the four gates. The results are those of LSTMBlockCell.
Outputs lstm_step(NodeContext& node, const Term& sums, const Term& old_cell, int peephole_inputs) {
  const bool is_second_version = node.op().ends_with("V2");
  const float forget_bias = is_second_version ? 0 : node.real("forget_bias", 1);
  const float limit = node.real("cell_clip", is_second_version ? 0 : 3);
  const auto peep = [&](const Term& sum, const Term& cell, int gate) {
    return node.flag("use_peephole") ? sum + (cell * Term::input(node, peephole_inputs + gate)) : sum;
  };
  const std::vector<Term> gates = sums.split(4, 1);
  const Term input_gate = sigmoid(peep(gates[0], old_cell, 0));
  const Term candidate = tanh(gates[is_second_version ? 2 : 1]);
  const Term forget_gate = sigmoid(peep(gates[is_second_version ? 1 : 2] + forget_bias, old_cell, 1));
  Term cell = (input_gate * candidate) + (forget_gate * old_cell);
  if (limit > 0) cell = cell.activate({ActivationKind::clip, -limit, limit});
  const Term output_gate = sigmoid(peep(gates[3], cell, 2));
  const Term squashed = tanh(cell);
  return {input_gate, cell, forget_gate, output_gate, candidate, squashed, output_gate * squashed};
}

Outputs lstm_cell(NodeContext& node) {
  const Term sums = project(Term::input(node, 0), node.input(2), node.input(3), Term::input(node, 7));
  return lstm_step(node, sums, Term::input(node, 1), 4);
}

// The values of BlockLSTM's loop: those that it carries, with a sequence for each output, then the captures.
enum LoopValue : std::uint8_t {
  time_step,
  last_cell,
  last_output,
  first_sequence,
  step_count = first_sequence + 7,
  input_sums,
  state_weights,
  first_peephole,
};

Outputs is_unfinished(NodeContext& loop) {
  return {Term::input(loop, time_step) < Term::input(loop, step_count)};
}

Outputs take_step(NodeContext& loop) {
  const Term time = Term::input(loop, time_step);
  const Term sums = Term::input(loop, input_sums).apply(ops::gather, {time}) +
                    Term::input(loop, last_output).apply(ops::mat_mul, {loop.input(state_weights)});
  const Outputs results = lstm_step(loop, sums, Term::input(loop, last_cell), first_peephole);
  Outputs next{time + 1.0, results[1], results.back()};
  for (int index = 0; index < results.size(); ++index)
    next.push_back(loop.add(ops::sequence_write, {loop.input(first_sequence + index), results[index], time}));
  return next;
}

Subgraph loop_graph(const NodeContext& node, const std::vector<Value*>& values,
                    Outputs (*build)(NodeContext&)) {
  auto graph = std::make_shared<Graph>();
  std::vector<Value*> parameters;
  for (int index = 0; index < values.size(); ++index) {
    const TensorType& type = values[index]->type();
    parameters.push_back(&graph->add_input(std::to_string(index), {type.element, type.shape}));
  }
  FileNode settings{node.name(), node.op()};
  for (const char* name : {"cell_clip", "forget_bias", "use_peephole"})
    settings.attributes[name] = node.list(name);
  NodeContext loop(*graph, node.site(), settings, node.name(), parameters);
  for (Value* result : build(loop)) graph->add_output(std::to_string(graph->outputs().size()), *result);
  return graph;
}

// The inputs of all steps meet their weights in one product before the loop. Steps not taken give zeros.
Outputs block_lstm(NodeContext& node) {
  const Term length = Term::input(node, 0);
  const Term x = Term::input(node, 1);
  const Term weights = Term::input(node, 4);
  const Term state_shape = Term::input(node, 2).shape();
  const TensorType state_type{x.element(), Dims(2, Dim::unknown())};
  std::vector<Value*> values{length.scalar(0), node.input(2), node.input(3)};
  Value* empty =
      node.add(ops::sequence_new, {x.sizes({0}).apply(ops::squeeze)}, NewSequenceAttributes{state_type});
  values.resize(step_count, empty);
  values.push_back(length);
  values.push_back(x.apply(ops::mat_mul, {weights.slice(node.integers({0}), x.sizes({2}), {0})}) +
                   Term::input(node, 8));
  values.push_back(weights.slice(x.sizes({2}), weights.sizes({0}), {0}));
  for (Value* peephole : node.inputs(5, 3)) values.push_back(peephole);
  const SubgraphAttributes graphs{
      {loop_graph(node, values, is_unfinished), loop_graph(node, values, take_step)}};
  Outputs outputs = node.add_all(ops::while_loop, values, graphs);
  outputs.erase(outputs.begin(), outputs.begin() + first_sequence);
  for (Value*& output : outputs)
    output = node.add(ops::sequence_gather, {output, state_shape}, SequenceReadAttributes{state_type});
  return outputs;
}

}  // namespace

void add_recurrent_converters(ConverterTable& table) {
  constexpr std::string_view lstm_outputs = "i cs f o ci co h";
  table.insert({
      {"BlockLSTM", {block_lstm, lstm_outputs}},
      {"BlockLSTMV2", {block_lstm, lstm_outputs}},
      {"GRUBlockCell", {gru_cell, "r u c h"}},
      {"LSTMBlockCell", {lstm_cell, lstm_outputs}},
  });
}

}  // namespace graphmill::tensorflow
