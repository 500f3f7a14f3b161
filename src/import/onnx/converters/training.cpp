// Losses, and the optimisers of ai.onnx.preview.training, which return new values and change nothing.
#include "import/onnx/converters.h"
#include "import/onnx/layout_pieces.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/indexing/indexing.h"
#include "ops/nn/normalisation.h"
#include "ops/shape/movement.h"

namespace graphmill::onnx {
namespace {

enum class LossReduction : std::uint8_t { mean, sum, none };

Value* total(NodeContext& node, Value* x) {
  return node.add(ops::reduce, {x}, ReduceAttributes{.keep_dims = false});
}

// Inputs 1 and 2 are the targets and the classes' weights.
Value* likelihood_loss(NodeContext& node, Value* logarithms) {
  Value* targets = cast(node, node.input(1), ElementType::int64);
  Value* is_ignored = nullptr;
  if (node.has("ignore_index")) {
    is_ignored =
        node.add(ops::equal, {targets, reshape_to(node, list(node, {node.integer("ignore_index")}), {})});
  }
  const auto unless_ignored = [&](Value* x) {
    return is_ignored != nullptr ? node.add(ops::where, {is_ignored, scalar(node, 0, x), x}) : x;
  };
  targets = unless_ignored(targets);
  Value* picked =
      node.add(ops::gather_elements, {logarithms, insert_axes(node, targets, {1})}, AxisAttributes{1});
  Value* losses = node.add(ops::neg, {drop_axes(node, picked, {1})});
  Value* weights = node.optional_input(2) != nullptr
                       ? node.add(ops::gather, {widen(node, node.input(2)), targets})
                       : node.add(ops::expand, {scalar(node, 1, losses), node.add(ops::shape_of, {targets})});
  losses = unless_ignored(node.add(ops::mul, {losses, weights}));
  const auto reduction = node.choice<LossReduction>(
      "reduction",
      {{"mean", LossReduction::mean}, {"sum", LossReduction::sum}, {"none", LossReduction::none}});
  if (reduction != LossReduction::none) losses = total(node, losses);
  if (reduction == LossReduction::mean)
    losses = node.add(ops::div, {losses, total(node, unless_ignored(weights))});
  return cast(node, losses, element_of(node.input(0)));
}

Value* cross_entropy_loss(NodeContext& node) {
  Value* logarithms =
      node.add(ops::softmax, {widen(node, node.input(0))}, SoftmaxAttributes{.axis = 1, .logarithm = true});
  node.set_output(1, cast(node, logarithms, element_of(node.input(0))));
  return likelihood_loss(node, logarithms);
}

Value* times(NodeContext& node, double factor, Value* x) {
  return with_scalar(node, ops::mul, x, factor);
}

// What an optimiser has for one of its tensors. All have that tensor's element type.
struct Update {
  Value* rate;
  Value* step;
  Value* x;
  // With that of the regularisation.
  Value* gradient;
  std::vector<Value*> states;
};

// Changes x and the states.
using Optimiser = void (*)(NodeContext&, Update&);

// After the rate and the step, inputs are all tensors, all gradients, and all of each kind of state.
template <Optimiser apply, int states>
Value* optimise(NodeContext& node) {
  const std::vector<Value*> inputs = node.inputs();
  const int count = node.output_count() / (1 + states);
  if (count == 0 || std::ssize(inputs) != 2 + (count * (2 + states)))
    fail(ErrorKind::bad_model, "{} inputs do not suit {} outputs", inputs.size(), node.output_count());
  Value* first = nullptr;
  for (int index = 0; index < count; ++index) {
    Value* x = inputs[2 + index];
    Value* decay = times(node, node.real("norm_coefficient", 0), x);
    Update update{cast(node, inputs[0], element_of(x)), cast(node, inputs[1], element_of(x)), x,
                  node.add(ops::add, {decay, inputs[2 + count + index]})};
    for (int state = 0; state < states; ++state)
      update.states.push_back(inputs[2 + ((2 + state) * count) + index]);
    apply(node, update);
    node.set_output(index, update.x);
    for (int state = 0; state < states; ++state)
      node.set_output(((1 + state) * count) + index, update.states[state]);
    if (index == 0) first = update.x;
  }
  return first;
}

Value* after_first_step(NodeContext& node, const Update& update, Value* later, Value* first) {
  return node.add(ops::where,
                  {node.add(ops::less, {scalar(node, 0, update.step), update.step}), later, first});
}

void descend(NodeContext& node, Update& update, Value* direction) {
  update.x = node.add(ops::sub, {update.x, node.add(ops::mul, {update.rate, direction})});
}

Value* over_root(NodeContext& node, Value* x, Value* squares) {
  return node.add(ops::div, {x, with_scalar(node, ops::add, node.add(ops::sqrt, {squares}),
                                            node.real("epsilon", 1e-6F))});
}

void adagrad(NodeContext& node, Update& update) {
  Value*& squares = update.states[0];
  squares = node.add(ops::add, {squares, node.add(ops::mul, {update.gradient, update.gradient})});
  update.rate = node.add(
      ops::div,
      {update.rate, with_scalar(node, ops::add, times(node, node.real("decay_factor", 0), update.step), 1)});
  descend(node, update, over_root(node, update.gradient, squares));
}

void adam(NodeContext& node, Update& update) {
  const double alpha = node.real("alpha", 0.9F);
  const double beta = node.real("beta", 0.999F);
  const auto average = [&](Value*& state, double keep, Value* sample) {
    state = node.add(ops::add, {times(node, keep, state), times(node, 1 - keep, sample)});
  };
  const auto correction = [&](double keep) {
    return node.add(ops::sub, {scalar(node, 1, update.x),
                               node.add(ops::pow, {scalar(node, keep, update.x), update.step})});
  };
  average(update.states[0], alpha, update.gradient);
  average(update.states[1], beta, node.add(ops::mul, {update.gradient, update.gradient}));
  Value* factor = node.add(ops::div, {node.add(ops::sqrt, {correction(beta)}), correction(alpha)});
  update.rate = after_first_step(node, update, node.add(ops::mul, {update.rate, factor}), update.rate);
  descend(node, update, over_root(node, update.states[0], update.states[1]));
  update.x = times(node, 1.0 - node.real("norm_coefficient_post", 0), update.x);
}

void momentum(NodeContext& node, Update& update) {
  const double alpha = node.real("alpha");
  Value*& velocity = update.states[0];
  Value* push =
      after_first_step(node, update, times(node, node.real("beta"), update.gradient), update.gradient);
  velocity = node.add(ops::add, {times(node, alpha, velocity), push});
  const bool looks_ahead = node.choice<bool>("mode", {{"standard", false}, {"nesterov", true}});
  descend(node, update,
          looks_ahead ? node.add(ops::add, {update.gradient, times(node, alpha, velocity)}) : velocity);
}

}  // namespace

ConverterTable training_converters() {
  return {
      {"NegativeLogLikelihoodLoss",
       [](NodeContext& node) { return likelihood_loss(node, widen(node, node.input(0))); }},
      {"SoftmaxCrossEntropyLoss", cross_entropy_loss},
      {"ai.onnx.preview.training.Adagrad", optimise<adagrad, 1>},
      {"ai.onnx.preview.training.Adam", optimise<adam, 2>},
      {"ai.onnx.preview.training.Momentum", optimise<momentum, 1>},
  };
}

}  // namespace graphmill::onnx
