// The LSTM and GRU block ops, spelt out so that their products run on any engine.
#include "import/tensorflow/term.h"
#include "ops/matrix.h"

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
Outputs lstm_step(const NodeContext& node, const Term& sums, const Term& old_cell,
                  std::span<const Term> peepholes) {
  const bool is_second_version = node.op().ends_with("V2");
  const float forget_bias = is_second_version ? 0 : node.real("forget_bias", 1);
  const float limit = node.real("cell_clip", is_second_version ? 0 : 3);
  const auto peep = [&](const Term& sum, const Term& cell, int gate) {
    return node.flag("use_peephole") ? sum + (cell * peepholes[gate]) : sum;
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
  const Term peepholes[] = {Term::input(node, 4), Term::input(node, 5), Term::input(node, 6)};
  return lstm_step(node, sums, Term::input(node, 1), peepholes);
}

}  // namespace

void add_recurrent_converters(ConverterTable& table) {
  constexpr std::string_view lstm_outputs = "i cs f o ci co h";
  table.insert({
      {"GRUBlockCell", {gru_cell, "r u c h"}},
      {"LSTMBlockCell", {lstm_cell, lstm_outputs}},
  });
}

}  // namespace graphmill::tensorflow
