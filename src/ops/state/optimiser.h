// Ops that change variables in place: the steps of optimisers, and scatters. They check everything before
// their first write.
#pragma once

#include <array>

#include "ops/indexing/scatter.h"
#include "ops/state/variables.h"

namespace graphmill {

// Each with its variables after the weights, then its scalar inputs. The formulas are TensorFlow's.
enum class OptimiserRule : std::uint8_t {
  descent,           // none; rate
  momentum,          // sum; rate, momentum
  keras_momentum,    // velocity; rate, momentum
  adagrad,           // squares; rate, epsilon
  rms_prop,          // mean square, velocity; rate, decay, momentum, epsilon
  centred_rms_prop,  // mean, mean square, velocity; the same
  adam,              // mean, mean square; beta1^t, beta2^t, rate, beta1, beta2, epsilon
  amsgrad,           // mean, mean square, its peak; the same
  ada_max,           // mean, peak; beta1^t, rate, beta1, beta2, epsilon
  adadelta,          // mean square, mean square of the steps; rate, decay, epsilon
  ftrl,              // squares, linear term; rate, l1, l2, shrinkage, power
  scaled_ftrl,       // the same, with the linear term multiplied by the rate
  proximal_descent,  // none; rate, l1, l2
  proximal_adagrad,  // squares; rate, l1, l2
};

struct OptimiserAttributes {
  OptimiserRule rule = OptimiserRule::descent;
  // The weights first.
  std::vector<std::string> variables;
  // For the two momentum rules and adam.
  bool nesterov = false;
  // For adagrad: the squares are only read.
  bool keeps_squares = false;
  void visit(AttributeVisitor& visitor) {
    visitor.choice(
        "rule", rule,
        {"descent", "momentum", "keras_momentum", "adagrad", "rms_prop", "centred_rms_prop", "adam",
         "amsgrad", "ada_max", "adadelta", "ftrl", "scaled_ftrl", "proximal_descent", "proximal_adagrad"});
    visitor.list("variables", variables);
    visitor.field("nesterov", nesterov);
    visitor.field("keep_squares", keeps_squares);
  }
};

struct ScatterVariableAttributes {
  VariableAttributes variable;
  ScatterAttributes scatter;
  void visit(AttributeVisitor& visitor) {
    variable.visit(visitor);
    scatter.visit(visitor);
  }
};

constexpr int max_optimiser_variables = 4;
constexpr int max_optimiser_scalars = 6;

// How many variables the rule has, the weights included.
int variable_count(OptimiserRule rule);

// What the kernels of one Optimise step work on. Making one does all the checks.
struct OptimiserStep {
  explicit OptimiserStep(const KernelContext& context);

  // Where row `position` of the gradient starts in the variables. A dense gradient is a single row.
  int64_t start_of(int64_t position) const {
    return indices != nullptr ? indices->integer_at(position) * row_length : 0;
  }

  const OptimiserAttributes& attributes;
  const TensorView& gradient;
  // Null for a dense gradient.
  const TensorView* indices;
  int64_t rows = 1;
  int64_t row_length = 0;
  std::array<void*, max_optimiser_variables> variables{};
  // Adam's rate already holds the correction of its bias.
  std::array<double, max_optimiser_scalars> scalars{};
};

namespace ops {
extern const Op optimise;
extern const Op scatter_variable;
}  // namespace ops

void register_optimiser_ops(OpList& list);

}  // namespace graphmill
