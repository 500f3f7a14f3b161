// The LSTM and GRU block ops and their gradients, spelt out so that their products run on any engine.
#include "import/tensorflow/node_context.h"
#include "ops/control/control_flow.h"
#include "ops/linalg/matmul.h"
#include "ops/sequence/sequence.h"
#include "ops/shape/shape.h"

namespace graphmill::tensorflow {
namespace {

// [x, state] * weights + bias.
Term project(Term x, Term state, Term weights, Term bias) {
  return matmul(concat({x, state}, 1), weights) + bias;
}

Outputs gru_cell(NodeContext& node) {
  const Term x = node.input(0);
  const Term state = node.input(1);
  const std::vector<Term> gates = sigmoid(project(x, state, node.input(2), node.input(4))).split(2, 1);
  const Term& reset = gates[0];
  const Term& update = gates[1];
  const Term candidate = tanh(project(x, state * reset, node.input(3), node.input(5)));
  return {reset, update, candidate, (update * (state - candidate)) + candidate};
}

// One step from the sums of the four gates. The results are those of LSTMBlockCell.
Outputs lstm_step(NodeContext& node, Term sums, Term old_cell, int peephole_inputs) {
  const bool is_second_version = node.op().ends_with("V2");
  const float forget_bias = is_second_version ? 0 : node.real("forget_bias", 1);
  const float limit = node.real("cell_clip", is_second_version ? 0 : 3);
  const auto peep = [&](Term sum, Term cell, int gate) {
    return node.flag("use_peephole") ? sum + (cell * node.input(peephole_inputs + gate)) : sum;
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
  const Term sums = project(node.input(0), node.input(2), node.input(3), node.input(7));
  return lstm_step(node, sums, node.input(1), 4);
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
  return {loop.input(time_step) < loop.input(step_count)};
}

Outputs take_step(NodeContext& loop) {
  const Term time = loop.input(time_step);
  const Term sums =
      loop.input(input_sums).gather(time) + matmul(loop.input(last_output), loop.input(state_weights));
  const Outputs results = lstm_step(loop, sums, loop.input(last_cell), first_peephole);
  Outputs next{time + 1, results[1], results.back()};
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
  const Term length = node.input(0);
  const Term x = node.input(1);
  const Term weights = node.input(4);
  const Term state_shape = node.input(2).shape();
  const TensorType state_type{x.element(), Dims(2, Dim::unknown())};
  std::vector<Value*> values{length.scalar(0), node.input(2), node.input(3)};
  const Term empty =
      node.add(ops::sequence_new, {x.size(0).apply(ops::squeeze)}, NewSequenceAttributes{state_type});
  values.resize(step_count, empty);
  values.push_back(length);
  values.push_back(matmul(x, weights.slice({0}, x.size(2), {0})) + node.input(8));
  values.push_back(weights.slice(x.size(2), weights.size(0), {0}));
  for (Value* peephole : node.inputs(5, 3)) values.push_back(peephole);
  const SubgraphAttributes graphs{
      {loop_graph(node, values, is_unfinished), loop_graph(node, values, take_step)}};
  Outputs outputs = node.add_all(ops::while_loop, values, graphs);
  outputs.erase(outputs.begin(), outputs.begin() + first_sequence);
  for (Value*& output : outputs)
    output = node.add(ops::sequence_gather, {output, state_shape}, SequenceReadAttributes{state_type});
  return outputs;
}

Term times_transposed(Term left, Term right) {
  return left.apply(ops::mat_mul, {right}, MatMulAttributes{.transpose_right = true});
}

Outputs gru_cell_gradient(NodeContext& node) {
  const auto input = [&](int index) { return node.input(index); };
  const Term state = input(1);
  const Term reset = input(6);
  const Term update = input(7);
  const Term candidate = input(8);
  const Term of_output = input(9);
  const Term width = input(0).size(1);
  // Through `project`, to x and to the state.
  const auto back = [&](Term of_sums, Term weights) {
    const Term both = times_transposed(of_sums, weights);
    return std::pair(both.slice({0}, width, {1}), both.slice(width, both.size(1), {1}));
  };
  const Term of_candidate = of_output * (1 - update) * (1 - (candidate * candidate));
  const auto [x_by_candidate, of_reset_state] = back(of_candidate, input(3));
  const Term of_gates = concat(
      {of_reset_state * state * reset * (1 - reset), of_output * (state - candidate) * update * (1 - update)},
      1);
  const auto [x_by_gates, state_by_gates] = back(of_gates, input(2));
  return {x_by_gates + x_by_candidate, state_by_gates + (of_reset_state * reset) + (of_output * update),
          of_candidate, of_gates};
}

// The results of a step that its gradient needs.
enum StepValue : std::uint8_t {
  in_gate,
  new_cell,
  keep_gate,
  out_gate,
  candidate_cell,
  squashed_cell,
  step_values
};

// The gradients of the old cell and of the gates' sums. `saved` is indexed by StepValue.
std::pair<Term, Term> lstm_step_gradient(NodeContext& node, const std::vector<Term>& saved, Term old_cell,
                                         Term of_cell, Term of_output, int peephole_inputs) {
  const auto slope = [&](StepValue gate) { return saved[gate] * (1 - saved[gate]); };
  const auto tanh_slope = [&](StepValue value) { return 1 - (saved[value] * saved[value]); };
  const auto peep = [&](Term sum, Term of_gate, int gate) {
    return node.flag("use_peephole") ? sum + (of_gate * node.input(peephole_inputs + gate)) : sum;
  };
  const Term of_out = slope(out_gate) * of_output * saved[squashed_cell];
  const Term total = peep((tanh_slope(squashed_cell) * of_output * saved[out_gate]) + of_cell, of_out, 2);
  const Term of_in = slope(in_gate) * total * saved[candidate_cell];
  Term second = tanh_slope(candidate_cell) * total * saved[in_gate];
  Term third = slope(keep_gate) * total * old_cell;
  const Term of_old_cell = peep(peep(total * saved[keep_gate], of_in, 0), third, 1);
  if (node.op().ends_with("V2")) std::swap(second, third);
  return {of_old_cell, concat({of_in, second, third, of_out}, 1)};
}

// Appends the gradients of the three peephole weights, which are sums over `axes`.
void add_peephole_gradients(NodeContext& node, Term of_sums, Term old_cells, Term cells, const Shape& axes,
                            Outputs& outputs) {
  if (!node.flag("use_peephole")) {
    outputs.insert(outputs.end(), 3, cells.scalar(0).expand(cells.size(-1)));
    return;
  }
  const std::vector<Term> gates = of_sums.split(4, -1);
  for (const Term& products :
       {gates[0] * old_cells, gates[node.op().ends_with("V2") ? 1 : 2] * old_cells, gates[3] * cells})
    outputs.push_back(products.reduce(Reduction::sum, axes));
}

Outputs lstm_cell_gradient(NodeContext& node) {
  std::vector<Term> saved;
  for (Value* value : node.inputs(8, step_values)) saved.emplace_back(node, value);
  const Term old_cell = node.input(1);
  const auto [of_old_cell, of_sums] =
      lstm_step_gradient(node, saved, old_cell, node.input(14), node.input(15), 4);
  Outputs outputs{of_old_cell, of_sums};
  add_peephole_gradients(node, of_sums, old_cell, saved[new_cell], {0}, outputs);
  return outputs;
}

// The values of the backward loop: those that it carries, then the captures.
enum BackwardValue : std::uint8_t {
  steps_left,
  of_next_cell,
  of_next_output,
  of_all_sums,
  recurrent_weights,
  earlier_cells,
  of_cells,
  of_outputs,
  first_saved,
  backward_peepholes = first_saved + int{step_values},
};

Outputs has_steps_left(NodeContext& loop) {
  const Term left = loop.input(steps_left);
  return {left > 0};
}

Outputs take_step_back(NodeContext& loop) {
  const Term time = loop.input(steps_left) - 1;
  const auto now = [&](int index) { return loop.input(index).gather(time); };
  std::vector<Term> saved;
  saved.reserve(step_values);
  for (int index = first_saved; index < backward_peepholes; ++index) saved.push_back(now(index));
  const auto [of_old_cell, of_sums] =
      lstm_step_gradient(loop, saved, now(earlier_cells), now(of_cells) + loop.input(of_next_cell),
                         now(of_outputs) + loop.input(of_next_output), backward_peepholes);
  return {time, of_old_cell, times_transposed(of_sums, loop.input(recurrent_weights)),
          loop.add(ops::sequence_write, {loop.input(of_all_sums), of_sums, time})};
}

// The loop finds only the gradients of the gates' sums. The rest are products over all steps at once.
Outputs block_lstm_gradient(NodeContext& node) {
  const auto input = [&](int index) { return node.input(index); };
  const Term x = input(1);
  const Term weights = input(4);
  const Term start = node.vector({0});
  const auto delayed = [&](int initial, int all) {
    return concat({input(initial).unsqueeze({0}), input(all)}).slice(start, x.size(0), {0});
  };
  const Term old_cells = delayed(2, 10);
  const TensorType sums_type{x.element(), Dims(2, Dim::unknown())};
  const Term zeros = x.scalar(0).expand(input(2).shape());
  std::vector<Value*> values{
      input(0),
      zeros,
      zeros,
      node.add(ops::sequence_new, {x.size(0).apply(ops::squeeze)}, NewSequenceAttributes{sums_type}),
      weights.slice(x.size(2), weights.size(0), {0}),
      old_cells,
      input(16),
      input(17)};
  for (Value* saved : node.inputs(9, step_values)) values.push_back(saved);
  for (Value* peephole : node.inputs(5, 3)) values.push_back(peephole);
  const SubgraphAttributes graphs{
      {loop_graph(node, values, has_steps_left), loop_graph(node, values, take_step_back)}};
  const Outputs ends = node.add_all(ops::while_loop, values, graphs);
  const Term of_sums =
      node.add(ops::sequence_gather, {ends[of_all_sums], concat({x.size(1), weights.size(1)})},
               SequenceReadAttributes{sums_type});
  const auto as_rows = [&](Term steps) { return steps.reshape({x.size(0) * x.size(1), steps.size(2)}); };
  Outputs outputs{times_transposed(of_sums, weights.slice(start, x.size(2), {0})), ends[of_next_cell],
                  ends[of_next_output],
                  as_rows(concat({x, delayed(3, 15)}, 2))
                      .apply(ops::mat_mul, {as_rows(of_sums)}, MatMulAttributes{.transpose_left = true})};
  add_peephole_gradients(node, of_sums, old_cells, input(10), {0, 1}, outputs);
  outputs.push_back(of_sums.reduce(Reduction::sum, {0, 1}));
  return outputs;
}

}  // namespace

void add_recurrent_converters(ConverterTable& table) {
  constexpr std::string_view lstm_outputs = "i cs f o ci co h";
  constexpr std::string_view block_gradients =
      "x_grad cs_prev_grad h_prev_grad w_grad wci_grad wcf_grad wco_grad b_grad";
  table.insert({
      {"BlockLSTM", {block_lstm, lstm_outputs}},
      {"BlockLSTMGrad", {block_lstm_gradient, block_gradients}},
      {"BlockLSTMGradV2", {block_lstm_gradient, block_gradients}},
      {"BlockLSTMV2", {block_lstm, lstm_outputs}},
      {"GRUBlockCell", {gru_cell, "r u c h"}},
      {"GRUBlockCellGrad", {gru_cell_gradient, "d_x d_h_prev d_c_bar d_r_bar_u_bar"}},
      {"LSTMBlockCell", {lstm_cell, lstm_outputs}},
      {"LSTMBlockCellGrad", {lstm_cell_gradient, "cs_prev_grad dicfo wci_grad wcf_grad wco_grad"}},
  });
}

}  // namespace graphmill::tensorflow
