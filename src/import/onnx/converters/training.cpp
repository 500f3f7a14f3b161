// Losses, and the optimisers of ai.onnx.preview.training, which return new values and change nothing.
#include "import/onnx/converters.h"
#include "ops/indexing/indexing.h"
#include "ops/nn/normalisation.h"
#include "ops/shape/movement.h"

namespace graphmill::onnx {
namespace {

enum class LossReduction : std::uint8_t { mean, sum, none };

Term total(Term x) {
  return x.apply(ops::reduce, {}, ReduceAttributes{.keep_dims = false});
}

// Inputs 1 and 2 are the targets and the classes' weights.
Term likelihood_loss(NodeContext& node, Term logarithms) {
  Term targets = node.input(1).cast(ElementType::int64);
  Term is_ignored;
  if (node.has("ignore_index")) {
    is_ignored = equal(targets, node.integer("ignore_index"));
  }
  const auto unless_ignored = [&](Term x) { return is_ignored != nullptr ? where(is_ignored, 0, x) : x; };
  targets = unless_ignored(targets);
  const Term picked = node.add(ops::gather_elements, {logarithms, targets.unsqueeze({1})}, AxisAttributes{1});
  Term losses = -picked.squeeze({1});
  const Term weights = node.optional_input(2) != nullptr ? node.input(2).widened().gather(targets)
                                                         : losses.scalar(1).expand(targets.shape());
  losses = unless_ignored(losses * weights);
  const auto reduction = node.choice<LossReduction>(
      "reduction",
      {{"mean", LossReduction::mean}, {"sum", LossReduction::sum}, {"none", LossReduction::none}});
  if (reduction != LossReduction::none) losses = total(losses);
  if (reduction == LossReduction::mean) losses = losses / total(unless_ignored(weights));
  return losses.cast(node.input(0).element());
}

Term cross_entropy_loss(NodeContext& node) {
  const Term logarithms =
      node.add(ops::softmax, {node.input(0).widened()}, SoftmaxAttributes{.axis = 1, .logarithm = true});
  node.set_output(1, logarithms.cast(node.input(0).element()));
  return likelihood_loss(node, logarithms);
}

// What an optimiser has for one of its tensors. All have that tensor's element type.
struct Update {
  Term rate;
  Term step;
  Term x;
  // With that of the regularisation.
  Term gradient;
  std::vector<Term> states;
};

// Changes x and the states.
using Optimiser = void (*)(NodeContext&, Update&);

// After the rate and the step, inputs are all tensors, all gradients, and all of each kind of state.
template <Optimiser apply, int states>
Term optimise(NodeContext& node) {
  const int count = node.output_count() / (1 + states);
  if (count == 0 || node.input_count() != 2 + (count * (2 + states)))
    fail(ErrorKind::bad_model, "{} inputs do not suit {} outputs", node.input_count(), node.output_count());
  Term first;
  for (int index = 0; index < count; ++index) {
    const Term x = node.input(2 + index);
    const Term decay = x * node.real("norm_coefficient", 0);
    Update update{node.input(0).cast(x.element()), node.input(1).cast(x.element()), x,
                  decay + node.input(2 + count + index)};
    for (int state = 0; state < states; ++state)
      update.states.push_back(node.input(2 + ((2 + state) * count) + index));
    apply(node, update);
    node.set_output(index, update.x);
    for (int state = 0; state < states; ++state)
      node.set_output(((1 + state) * count) + index, update.states[state]);
    if (index == 0) first = update.x;
  }
  return first;
}

Term after_first_step(const Update& update, Term later, Term first) {
  return where(update.step > 0, later, first);
}

void descend(Update& update, Term direction) {
  update.x = update.x - (update.rate * direction);
}

Term over_root(NodeContext& node, Term x, Term squares) {
  return x / (sqrt(squares) + node.real("epsilon", 1e-6F));
}

void adagrad(NodeContext& node, Update& update) {
  Term& squares = update.states[0];
  squares = squares + square(update.gradient);
  update.rate = update.rate / ((update.step * node.real("decay_factor", 0)) + 1);
  descend(update, over_root(node, update.gradient, squares));
}

void adam(NodeContext& node, Update& update) {
  const double alpha = node.real("alpha", 0.9F);
  const double beta = node.real("beta", 0.999F);
  const auto average = [&](Term& state, double keep, Term sample) {
    state = (state * keep) + (sample * (1 - keep));
  };
  const auto correction = [&](double keep) { return 1 - pow(update.x.scalar(keep), update.step); };
  average(update.states[0], alpha, update.gradient);
  average(update.states[1], beta, square(update.gradient));
  const Term factor = sqrt(correction(beta)) / correction(alpha);
  update.rate = after_first_step(update, update.rate * factor, update.rate);
  descend(update, over_root(node, update.states[0], update.states[1]));
  update.x = update.x * (1.0 - node.real("norm_coefficient_post", 0));
}

void momentum(NodeContext& node, Update& update) {
  const double alpha = node.real("alpha");
  Term& velocity = update.states[0];
  const Term push = after_first_step(update, update.gradient * node.real("beta"), update.gradient);
  velocity = (velocity * alpha) + push;
  const bool looks_ahead = node.choice<bool>("mode", {{"standard", false}, {"nesterov", true}});
  descend(update, looks_ahead ? update.gradient + (velocity * alpha) : velocity);
}

}  // namespace

ConverterTable training_converters() {
  return {
      {"NegativeLogLikelihoodLoss",
       [](NodeContext& node) { return likelihood_loss(node, node.input(0).widened()); }},
      {"SoftmaxCrossEntropyLoss", cross_entropy_loss},
      {"ai.onnx.preview.training.Adagrad", optimise<adagrad, 1>},
      {"ai.onnx.preview.training.Adam", optimise<adam, 2>},
      {"ai.onnx.preview.training.Momentum", optimise<momentum, 1>},
  };
}

}  // namespace graphmill::onnx
