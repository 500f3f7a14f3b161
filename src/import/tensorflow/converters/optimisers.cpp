// The Apply ops of the optimisers: for reference and resource variables, dense and sparse.
#include "import/tensorflow/converters/variable_tokens.h"
#include "ops/state/optimiser.h"

namespace graphmill::tensorflow {
namespace {

// A letter for each input after the variables: s for a scalar, and g for the gradient, which the indices
// follow in a sparse op. A 0 stands for a scalar that this version of the op lacks.
struct Signature {
  std::string_view name;
  OptimiserRule rule;
  std::string_view inputs;
  bool has_sparse_form = true;
  bool has_reference_form = true;
};

using enum OptimiserRule;
constexpr Signature signatures[] = {
    {"AdaMax", ada_max, "sssssg", false},
    {"Adadelta", adadelta, "sssg"},
    {"Adagrad", adagrad, "s0g"},
    {"AdagradV2", adagrad, "ssg"},
    {"Adam", adam, "ssssssg", false},
    {"AdamWithAmsgrad", amsgrad, "ssssssg", false, false},
    {"CenteredRMSProp", centred_rms_prop, "ssssg"},
    {"Ftrl", ftrl, "gsss0s"},
    {"FtrlV2", ftrl, "gsssss"},
    {"GradientDescent", descent, "sg", false},
    {"KerasMomentum", keras_momentum, "sgs", true, false},
    {"Momentum", momentum, "sgs"},
    {"ProximalAdagrad", proximal_adagrad, "sssg"},
    {"ProximalGradientDescent", proximal_descent, "sssg"},
    {"RMSProp", rms_prop, "ssssg"},
};

Outputs convert_apply(NodeContext& node) {
  constexpr std::string_view verb = "Apply";
  const std::string_view op = node.op();
  const bool is_sparse = op.find("Sparse") != std::string_view::npos;
  const Signature& signature =
      *std::ranges::find(signatures, op.substr(op.find(verb) + verb.size()), &Signature::name);
  OptimiserAttributes attributes{
      .rule = node.flag("multiply_linear_by_lr") && signature.rule == ftrl ? scaled_ftrl : signature.rule,
      .nesterov = node.flag("use_nesterov"),
      .keeps_squares = !node.flag("update_slots", true)};
  int next = 0;
  while (next < variable_count(signature.rule))
    attributes.variables.push_back(token_of(node, next++).variable.name);
  std::vector<Value*> inputs(2);
  for (const char role : signature.inputs) {
    if (role == 'g') {
      inputs[0] = node.input(next++);
      if (is_sparse) inputs[1] = node.input(next++);
    } else {
      inputs.push_back(role == 's' ? node.input(next++) : node.term(inputs.back()).scalar(0));
    }
  }
  return updated(node, node.add(ops::optimise, std::move(inputs), std::move(attributes)));
}

}  // namespace

void add_optimiser_converters(ConverterTable& table) {
  // The table only points to its names.
  static const std::map<std::string, int> variable_counts = [] {
    std::map<std::string, int> counts;
    for (const Signature& signature : signatures) {
      for (const std::string_view form : {"Apply", "SparseApply"}) {
        if (form != "Apply" && !signature.has_sparse_form) continue;
        const std::string name = std::string(form).append(signature.name);
        counts["Resource" + name] = variable_count(signature.rule);
        if (signature.has_reference_form) counts[name] = variable_count(signature.rule);
      }
    }
    return counts;
  }();
  for (const auto& [name, count] : variable_counts)
    table[name] = {convert_apply, "", VariableUse::updates, count};
}

}  // namespace graphmill::tensorflow
